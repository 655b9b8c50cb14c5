// Layer norm and attention.
#include "Dialect/OpSupport.h"

namespace mlir::norm {

LogicalResult LayerNormOp::verify() {
  if (getInput().getType().getRank() < 2) // C1
    return emitOpError("input must have rank 2 or more");
  return verifyNormParameters(*this, getInput().getType(), getScale(), getBias(), getEpsilon(), {});
}

OperandRole LayerNormOp::getOperandRole(unsigned index) {
  return index == 0 ? OperandRole::Data : OperandRole::Parameter;
}

RangeRole LayerNormOp::getRangeRole() { return RangeRole::Normalizes; }
bool LayerNormOp::canRunInPlace() { return true; }

/// The kernels take the channels of a pixel as a row.
SmallVector<LayoutChoice> LayerNormOp::getLayoutChoices(const CostModel &costs) {
  SmallVector<LayoutChoice> choices = costs.streamingChoices(*this, KernelClass::Elementwise);
  if (canHaveLayout(getType(), Layout::ChannelLast))
    for (LayoutChoice &choice : choices)
      choice.microseconds +=
          2 * costs.hiddenConversionTime(getInput(), choice.operands, Layout::ChannelLast);
  return choices;
}

std::optional<ChannelParameters> LayerNormOp::getChannelParameters() {
  return ChannelParameters{.axis = 1, .scale = getScaleMutable(), .shift = getBiasMutable()};
}

RuntimeCall LayerNormOp::getRuntimeCall() {
  return {NORM_OP_LAYER_NORM, NormLayerNormDesc{.epsilon = getEpsilon().convertToFloat()}};
}

LogicalResult AttentionOp::verify() {
  if (getBiases().size() > NORM_MAX_ATTENTION_BIASES || !getScale().isFinite()) // C2
    return emitOpError("needs a finite scale, and two biases at most");
  const int64_t rank = getQueries().getType().getRank();
  if (rank < 2 ||
      llvm::any_of(
          getOperands(), [&](Value each) { return tensorType(each).getRank() != rank; })) // C1
    return emitOpError("operands must have one rank of 2 or more");
  const ArrayRef<int64_t> q = getQueries().getType().getShape(), k = getKeys().getType().getShape();
  const ArrayRef<int64_t> v = getValues().getType().getShape();
  bool fits = !conflict(q.back(), k.back()) && !conflict(k[rank - 2], v[rank - 2]);
  for (int64_t axis = 0; axis < rank - 2; ++axis)
    fits &= !conflict(q[axis], k[axis]) && !conflict(q[axis], v[axis]);
  for (Value bias : getBiases())
    for (auto [axis, size] : llvm::enumerate(tensorType(bias).getShape()))
      fits &= int64_t(axis) == rank - 1 ? !conflict(size, k[rank - 2])
                                        : size == 1 || !conflict(size, q[axis]);
  return fits ? success() : emitOpError("has operands whose sizes do not fit each other");
}

SmallVector<Size> AttentionOp::inferSizes(const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(getQueries());
  sizes.back() = resolver.sizesOf(getValues()).back();
  return sizes;
}

OperandRole AttentionOp::getOperandRole(unsigned /*index*/) { return OperandRole::Linear; }
OperandRole AttentionOp::getResultRole(unsigned /*index*/) { return OperandRole::Linear; }
void AttentionOp::allowTf32() { setTf32(true); }

SmallVector<LayoutChoice> AttentionOp::getLayoutChoices(const CostModel & /*costs*/) {
  return {{Layout::Linear, Layout::Linear, 0}};
}

RuntimeCall AttentionOp::getRuntimeCall() {
  return {NORM_OP_ATTENTION,
          NormAttentionDesc{.scale = getScale().convertToFloat(), .allowTf32 = getTf32()}};
}

} // namespace mlir::norm
