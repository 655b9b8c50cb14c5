#include "NormDialect/Constants.h"
#include "NormDialect/NormDialect.h"
#include "NormDialect/Passes.h"
#include "Transforms/WideOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringSwitch.h"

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

  LogicalResult retype(ComputeOp op) {
    // A conversion reads any type, and rounding its operand first would only lose accuracy.
    bool readsAnyType =
        isa<ConversionOp>(*op) && !op->hasTrait<OpTrait::SameOperandsAndResultType>();
    for (OpOperand &operand : tensorOperands(op))
      if (!readsAnyType && !readsAsItIs(op, operand.get()) &&
          op.getOperandRole(operand.getOperandNumber()) != OperandRole::Parameter &&
          failed(castOperand(operand)))
        return failure();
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
    return success();
  }

private:
  bool needsRetyping(Value value) const {
    Type current = tensorType(value).getElementType();
    return current.isFloat() && current != element;
  }

  /// Whether a cast would round a value that the op may bring back into range.
  bool readsAsItIs(ComputeOp op, Value operand) const {
    auto isOperandOrConstant = [&](Value other) { return other == operand || constantOf(other); };
    return op.getRangeRole() >= RangeRole::Computes &&
           (wide.contains(operand.getDefiningOp()) ||
            (isa<BlockArgument>(operand) && llvm::all_of(op->getOperands(), isOperandOrConstant)));
  }

  LogicalResult castOperand(OpOperand &operand) {
    Value original = operand.get();
    if (!needsRetyping(original))
      return success();
    Value &retyped = casts[original];
    builder.setInsertionPointAfterValue(original);
    if (ElementsAttr constant = constantOf(original); constant && !retyped) {
      ElementsAttr rounded = castConstant(constant, element);
      if (!rounded)
        return operand.getOwner()->emitOpError()
               << "has a weight too large for " << element << "; use bf16 or f32";
      retyped = arith::ConstantOp::create(builder, original.getLoc(), rounded);
    } else if (!retyped) {
      retyped = convertElements(builder, operand.getOwner()->getLoc(), original, element);
    }
    operand.set(retyped);
    return success();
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

struct SetPrecision : impl::NormSetPrecisionBase<SetPrecision> {
  using Base::Base;

  void runOnOperation() override {
    if (precision.empty())
      return;
    Builder builder(&getContext());
    Type element = llvm::StringSwitch<Type>(precision)
                       .Cases({"f32", "tf32"}, builder.getF32Type())
                       .Case("f16", builder.getF16Type())
                       .Case("bf16", builder.getBF16Type())
                       .Default(nullptr);
    if (!element) {
      emitError(getOperation().getLoc())
          << "the precision must be f32, tf32, f16 or bf16, not '" << precision.getValue() << "'";
      return signalPassFailure();
    }
    SmallVector<ComputeOp> ops;
    getOperation().walk([&](ComputeOp op) { ops.push_back(op); });
    DenseSet<Operation *> exempt = findParameterOps(ops);
    DenseSet<Operation *> wide = element.isF32() ? DenseSet<Operation *>() : findWideOps(ops);
    for (ComputeOp op : ops)
      if (wide.contains(op) && op.getRangeRole() == RangeRole::Moves)
        exempt.insert(op);
    Retyper retyper(element, exempt, wide);
    for (ComputeOp op : ops) {
      if (precision == "tf32")
        op.allowTf32();
      if (!exempt.contains(op) && !wide.contains(op) && failed(retyper.retype(op)))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace mlir::norm
