#include "Analysis/WideOps.h"
#include "NormDialect/Constants.h"
#include "NormDialect/NormDialect.h"
#include "NormDialect/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::norm {
#define GEN_PASS_DEF_NORMSETPRECISION
#include "NormDialect/Passes.h.inc"

namespace {

/// Whether the user needs the value in the type that the model gave it.
bool keepsOwnType(OpOperand &use, const DenseSet<Operation *> &exempt) {
  auto user = dyn_cast<ComputeOp>(use.getOwner());
  return !user || exempt.contains(user) ||
         user.getOperandRole(use.getOperandNumber()) == OperandRole::Parameter;
}

bool allKeepOwnType(Operation *op, const DenseSet<Operation *> &exempt) {
  return llvm::all_of(op->getUses(), [&](OpOperand &use) { return keepsOwnType(use, exempt); });
}

/// The ops that compute parameters of others, and no data. Rounding a box would move its bins.
/// An op that makes parameters out of data, such as statistics, reads that data like any other.
DenseSet<Operation *> findParameterOps(ArrayRef<ComputeOp> ops) {
  DenseSet<Operation *> found;
  for (ComputeOp op : llvm::reverse(ops))
    if (op.getResultRole(0) != OperandRole::Parameter &&
        llvm::any_of(op->getUsers(), llvm::IsaPred<ComputeOp>) && allKeepOwnType(op, found))
      found.insert(op);
  return found;
}

class Retyper {
public:
  Retyper(Type element, const DenseSet<Operation *> &exempt, const DenseSet<Operation *> &wide)
      : element(element), exempt(exempt), wide(wide), builder(element.getContext()) {}

  void retype(ComputeOp op) {
    // A conversion reads any type, and rounding its operand first would only lose accuracy.
    bool readsAnyType =
        isa<ConversionOp>(*op) && !op->hasTrait<OpTrait::SameOperandsAndResultType>();
    for (OpOperand &operand : tensorOperands(op))
      if (!readsAnyType && !readsAsItIs(op, operand) &&
          op.getOperandRole(operand.getOperandNumber()) != OperandRole::Parameter)
        castOperand(operand);
    // It also writes any type, so no cast need follow it on the way out.
    if (!readsAnyType || !allKeepOwnType(op, exempt))
      for (OpResult result : op->getResults())
        if (op.getResultRole(result.getResultNumber()) != OperandRole::Parameter)
          retypeResult(result);
    if (isa<ConversionOp>(*op) && !isa<ConvertLayoutOp>(op) &&
        op->getOperand(0).getType() == op->getResult(0).getType()) {
      op->replaceAllUsesWith(op->getOperands());
      op.erase();
    }
  }

private:
  bool needsRetyping(Value value) const {
    Type current = tensorType(value).getElementType();
    return current.isFloat() && current != element;
  }

  /// Whether a cast would round a value that the op may bring back into range.
  bool readsAsItIs(ComputeOp op, OpOperand &operand) const {
    const Value value = operand.get();
    const bool isInput = isa<BlockArgument>(value);
    if (!isInput && !wide.contains(value.getDefiningOp()))
      return false;
    if (op.getRangeRole() == RangeRole::Normalizes)
      return operand.getOperandNumber() == 0;
    // A rounded copy that the network needs anyway is fewer bytes to add to its data.
    auto isNetworkData = [&](Value other) {
      return other.getDefiningOp<ComputeOp>() && !wide.contains(other.getDefiningOp());
    };
    return op.getRangeRole() >= RangeRole::Computes &&
           !(isInput && casts.contains(value) && llvm::any_of(op->getOperands(), isNetworkData));
  }

  void castOperand(OpOperand &operand) {
    Value original = operand.get();
    if (!needsRetyping(original))
      return;
    Value &retyped = casts[original];
    builder.setInsertionPointAfterValue(original);
    if (ElementsAttr constant = constantOf(original); constant && !retyped)
      retyped =
          arith::ConstantOp::create(builder, original.getLoc(), castConstant(constant, element));
    else if (!retyped)
      retyped = convertElements(builder, operand.getOwner()->getLoc(), original, element);
    operand.set(retyped);
  }

  void retypeResult(Value result) {
    if (!needsRetyping(result))
      return;
    Type original = tensorType(result).getElementType();
    result.setType(tensorType(result).clone(element));
    auto needsOriginal = [&](OpOperand &use) { return keepsOwnType(use, exempt); };
    if (llvm::none_of(result.getUses(), needsOriginal))
      return;
    builder.setInsertionPointAfterValue(result);
    result.replaceUsesWithIf(convertElements(builder, result.getLoc(), result, original),
                             needsOriginal);
  }

  Type element;
  const DenseSet<Operation *> &exempt, &wide;
  OpBuilder builder;
  DenseMap<Value, Value> casts;
};

Type floatTypeOf(const Target &target, Builder builder) {
  if (target.precision == Precision::F16 || (target.precision == Precision::Int8 && target.isCuda))
    return builder.getF16Type();
  return target.precision == Precision::BF16 ? builder.getBF16Type() : builder.getF32Type();
}

struct SetPrecision : impl::NormSetPrecisionBase<SetPrecision> {
  using Base::Base;

  void runOnOperation() override {
    const std::optional<Target> target = findTarget(getOperation(), {}, {}, precision);
    if (!target)
      return signalPassFailure();
    if (target->precision == Precision::Own) {
      // As PyTorch and ONNX Runtime do. Matrix products stay exact in PyTorch.
      getOperation().walk([&](ComputeOp op) {
        if (target->isCuda && isa<ConvolutionOp, ConvolutionTransposeOp, FusedConvolutionOp>(*op) &&
            tensorType(op->getOperand(0)).getElementType().isF32())
          op.allowTf32();
      });
      return;
    }
    const Type element = floatTypeOf(*target, Builder(&getContext()));
    SmallVector<ComputeOp> ops;
    getOperation().walk([&](ComputeOp op) { ops.push_back(op); });
    DenseSet<Operation *> exempt = findParameterOps(ops);
    DenseSet<Operation *> wide =
        element.isF32() ? DenseSet<Operation *>() : findWideOps(ops, element);
    for (ComputeOp op : ops)
      if (wide.contains(op) && op.getRangeRole() < RangeRole::Computes)
        exempt.insert(op);
    // The cast of a channel-last port can then join a kernel, or a change of layout.
    for (ComputeOp op : ops)
      if (isa<TransposeOp>(*op) && tensorType(op->getResult(0)).getElementType().isF32() &&
          (isa<BlockArgument>(op->getOperand(0)) ||
           llvm::none_of(op->getUsers(), llvm::IsaPred<ComputeOp>)))
        exempt.insert(op);
    Retyper retyper(element, exempt, wide);
    for (ComputeOp op : ops) {
      if (target->precision == Precision::TF32)
        op.allowTf32();
      if (!exempt.contains(op) && !wide.contains(op))
        retyper.retype(op);
    }
  }
};

} // namespace
} // namespace mlir::norm
