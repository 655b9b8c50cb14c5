#include "Analysis/WideOps.h"

#include "NormDialect/Constants.h"

#include <cmath>

namespace mlir::norm {
namespace {

bool givesF32(ComputeOp op) { return tensorType(op->getResult(0)).getElementType().isF32(); }

bool isArithmetic(ComputeOp op) { return op.getRangeRole() >= RangeRole::Moves && givesF32(op); }

/// Whether a constant of this largest magnitude keeps all its digits.
bool isInRange(float magnitude, Type element) {
  auto limit = [&](APFloat (*make)(const llvm::fltSemantics &, bool)) {
    return make(cast<FloatType>(element).getFloatSemantics(), false).convertToFloat();
  };
  return magnitude == 0 || (magnitude >= limit(APFloat::getSmallestNormalized) &&
                            magnitude <= limit(APFloat::getLargest));
}

bool hasConstantOutOfRange(ComputeOp op, Type element) {
  auto isOutOfRange = [&](const APFloat &number) {
    return number.isFinite() && !isInRange(std::abs(number.convertToFloat()), element);
  };
  // A far bound on its own side never becomes a result.
  if (auto clip = dyn_cast<ClipOp>(*op))
    return (clip.getLow() > APFloat(-1.F) && isOutOfRange(clip.getLow())) ||
           (clip.getHigh() < APFloat(1.F) && isOutOfRange(clip.getHigh()));
  if (auto pad = dyn_cast<PadOp>(*op); pad && isOutOfRange(pad.getValue()))
    return true;
  // A bias or a norm's scale is never rounded, and is often tiny without harm.
  return llvm::any_of(tensorOperands(op), [&](OpOperand &operand) {
    ElementsAttr constant = constantOf(operand.get());
    return constant && constant.getElementType().isFloat() &&
           constant.getElementType() != element &&
           (op.getRangeRole() >= RangeRole::Computes ||
            op.getOperandRole(operand.getOperandNumber()) != OperandRole::Parameter) &&
           !isInRange(largestMagnitude(constant), element);
  });
}

/// As when the importer leaves a mask to the run, because it is too large to store.
bool combinesConstants(ComputeOp op) {
  return op.getRangeRole() >= RangeRole::Computes && givesF32(op) && op->getNumOperands() > 1 &&
         llvm::all_of(op->getOperands(), [](Value operand) { return bool(constantOf(operand)); });
}

class WideOpFinder {
public:
  WideOpFinder(ArrayRef<ComputeOp> ops, Type element) : ops(ops) {
    for (ComputeOp op : ops)
      if (hasConstantOutOfRange(op, element) || combinesConstants(op))
        wide.insert(op);
    for (ComputeOp op : llvm::reverse(ops)) {
      if (isa<L2NormalizeOp>(*op) ||
          llvm::any_of(op->getUses(), [&](OpOperand &use) { return gainsFromF32(use); }))
        worthKeeping.insert(op);
      if (isArithmetic(op) && llvm::all_of(op->getUsers(), [&](Operation *user) {
            return !isa<ComputeOp>(user) || tail.contains(user);
          }))
        tail.insert(op);
    }
  }

  WideOps find() {
    spreadForwards();
    for (ComputeOp op : llvm::reverse(ops))
      if (tail.contains(op) &&
          llvm::any_of(op->getUsers(), [&](Operation *user) { return wide.contains(user); }))
        wide.insert(op);
    spreadForwards();
    addHead();
    return std::move(wide);
  }

private:
  /// Otherwise the user would round the value at once.
  bool gainsFromF32(OpOperand &use) const {
    auto user = dyn_cast<ComputeOp>(use.getOwner());
    if (!user || isa<ConversionOp>(*user) || wide.contains(user))
      return true;
    const RangeRole role = user.getRangeRole();
    return role == RangeRole::Normalizes                            ? use.getOperandNumber() == 0
           : role == RangeRole::Follows || role == RangeRole::Moves ? worthKeeping.contains(user)
                                                                    : role != RangeRole::Network;
  }

  bool canFollow(ComputeOp op) const {
    return op.getRangeRole() != RangeRole::Network && givesF32(op) && worthKeeping.contains(op);
  }

  void spreadForwards() {
    for (ComputeOp op : ops) {
      if (!isArithmetic(op) && !canFollow(op))
        continue;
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

  void addHead() {
    auto isUnrounded = [&](OpOperand &operand) {
      auto producer = operand.get().getDefiningOp<ComputeOp>();
      return !producer || wide.contains(producer);
    };
    auto isConstant = [](OpOperand &operand) { return bool(constantOf(operand.get())); };
    for (ComputeOp op : ops)
      if (canFollow(op) && llvm::all_of(tensorOperands(op), isUnrounded) &&
          !llvm::all_of(tensorOperands(op), isConstant))
        wide.insert(op);
  }

  ArrayRef<ComputeOp> ops;
  WideOps wide;
  /// Those whose result some op gains from reading unrounded.
  DenseSet<Operation *> worthKeeping;
  /// The arithmetic that leads to no op of the network's precision.
  DenseSet<Operation *> tail;
};

} // namespace

WideOps findWideOps(ArrayRef<ComputeOp> ops, Type element) {
  return WideOpFinder(ops, element).find();
}

} // namespace mlir::norm
