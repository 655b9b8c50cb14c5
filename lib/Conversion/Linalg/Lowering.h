// Each norm op in terms of upstream ops. Layouts play no part: operands and results are linear.
#pragma once

#include "Analysis/KnownSizes.h"
#include "Conversion/Linalg/Emitter.h"
#include "Conversion/Linalg/Functions.h"

namespace mlir::norm {

/// Emits in front of one op, and knows its operands and its first result.
class Lowering : public Emitter {
public:
  /// `logical` gives the linear upstream tensor that stands for an operand.
  Lowering(ComputeOp op, const KnownSizes &known, function_ref<Value(Emitter &, Value)> logical);

  Tensor operand(Value original) const {
    return {operands.at(original), tensorType(original).getElementType()};
  }
  /// Whether an axis of an operand has the size of an axis of the result, whatever the inputs are.
  bool fillsResult(Value original, int64_t axis, int64_t resultAxis) const;
  /// An operand whose first `count` axes stand for those of the result from `firstAxis` on, and are
  /// broadcast where their size is 1. Gives indices for those axes only. With `standIn`, that is
  /// read instead. It has the operand's sizes on those axes.
  Access broadcast(Value original, int64_t firstAxis, int64_t count, Value standIn = {});
  Value mapResult(ArrayRef<Access> accesses, Formula formula) {
    return map(resultSizes, resultElement, accesses, formula);
  }

  SizeResolver resolver;
  SmallVector<Size> resultSizes;
  Type resultElement;

private:
  Value result;
  const KnownSizes &known;
  DenseMap<Value, Value> operands;
};

/// Asserts what the verifier could not: that the dynamic sizes fit each other.
void assertSizesFit(ComputeOp op, Lowering &emit);

/// What `norm.statistics` gives.
Value emitStatistics(Emitter &emit, const Tensor &input, const Tensor &scale, const Tensor &bias,
                     float epsilon, std::optional<uint64_t> groups);
/// What `norm.apply` gives without a residual, in the type `element`.
Value emitApply(Emitter &emit, const Tensor &input, Value coefficients, ActivationAttr activation,
                Type element, const std::optional<Tensor> &residual = {},
                ActivationAttr finalActivation = {});
/// What `norm.extremes` gives.
Value emitExtremes(Emitter &emit, const Tensor &input);
/// What `norm.pad` gives.
Value emitPad(Emitter &emit, Value input, PadMode mode, ArrayRef<Size> before, ArrayRef<Size> after,
              float value = 0);

} // namespace mlir::norm

#include "LoweringInterface.h.inc"

namespace mlir::norm {

/// The interface of the op that `Lower` takes. That returns the op's result, or all its results.
template <auto Lower, class Op = llvm::function_traits<decltype(Lower)>::template arg_t<0>>
struct LoweringModel : LoweringToLinalg::ExternalModel<LoweringModel<Lower, Op>, Op> {
  static void attach(MLIRContext &context) { Op::template attachInterface<LoweringModel>(context); }
  SmallVector<Value> lowerToLinalg(Operation *op, Lowering &emit) const {
    return SmallVector<Value>{Lower(cast<Op>(op), emit)};
  }
};

template <auto... Lower> void attachLowerings(MLIRContext &context) {
  (LoweringModel<Lower>::attach(context), ...);
}

// One for each file of lowerings.
void attachElementwiseLowerings(MLIRContext &context);
void attachIndexingLowerings(MLIRContext &context);
void attachInt8Lowerings(MLIRContext &context);
void attachNormalizationLowerings(MLIRContext &context);
void attachReductionLowerings(MLIRContext &context);
void attachSamplingLowerings(MLIRContext &context);
void attachShapeLowerings(MLIRContext &context);
void attachWindowLowerings(MLIRContext &context);

} // namespace mlir::norm
