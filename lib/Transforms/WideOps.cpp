#include "Transforms/WideOps.h"

namespace mlir::norm {
namespace {

bool canStayWide(ComputeOp op) {
  return op.getRangeRole() != RangeRole::Network &&
         tensorType(op->getResult(0)).getElementType().isF32();
}

/// The arithmetic that leads to no op of the network's precision.
DenseSet<Operation *> findTail(ArrayRef<ComputeOp> ops) {
  DenseSet<Operation *> tail;
  for (ComputeOp op : llvm::reverse(ops))
    if (canStayWide(op) && llvm::all_of(op->getUsers(), [&](Operation *user) {
          return !isa<ComputeOp>(user) || tail.contains(user);
        }))
      tail.insert(op);
  return tail;
}

void spreadForwards(ArrayRef<ComputeOp> ops, const DenseSet<Operation *> &tail,
                    DenseSet<Operation *> &wide) {
  for (ComputeOp op : llvm::make_filter_range(ops, canStayWide)) {
    bool readsWide = false, readsNetwork = false;
    for (OpOperand &operand : tensorOperands(op)) {
      auto producer = operand.get().getDefiningOp<ComputeOp>();
      readsWide |= producer && wide.contains(producer);
      readsNetwork |= producer && !wide.contains(producer) &&
                      op.getOperandRole(operand.getOperandNumber()) == OperandRole::Data;
    }
    if (op.getRangeRole() == RangeRole::Grows ||
        (readsWide && (!readsNetwork || tail.contains(op))))
      wide.insert(op);
  }
}

} // namespace

DenseSet<Operation *> findWideOps(ArrayRef<ComputeOp> ops) {
  DenseSet<Operation *> tail = findTail(ops), wide;
  spreadForwards(ops, tail, wide);
  for (ComputeOp op : llvm::reverse(ops))
    if (tail.contains(op) &&
        llvm::any_of(op->getUsers(), [&](Operation *user) { return wide.contains(user); }))
      wide.insert(op);
  spreadForwards(ops, tail, wide);
  return wide;
}

} // namespace mlir::norm
