#include "Dialect/OpSupport.h"

namespace mlir::norm {

LogicalResult InstanceNormOp::verify() {
  RankedTensorType input = getInput().getType();
  if (failed(verifySpatialRank(*this, input))) // C1
    return failure();
  int64_t channels = input.getDimSize(1);
  if (failed(verifyPerChannel(*this, "scale", getScale(), channels)) || // C2
      failed(verifyPerChannel(*this, "bias", getBias(), channels)))
    return failure();
  if (!getEpsilon().isFinite() || getEpsilon().convertToFloat() < 0) // C3
    return emitOpError() << "epsilon must be finite and not negative, but is "
                         << getEpsilon().convertToFloat();
  auto groups = int64_t(getGroups().value_or(1));
  if (groups < 1 || (ShapedType::isStatic(channels) && channels % groups != 0)) // C4
    return emitOpError() << groups << " groups do not divide the channels of " << input;
  if (getResidual() && getResidual().getType() != getType()) // C5
    return emitOpError() << "residual is " << getResidual().getType() << " but the result is " << getType();
  if (getFinalActivation() && !getResidual())
    return emitOpError("has a final activation but no residual");
  return success();
}

OperandRole InstanceNormOp::getOperandRole(unsigned index) {
  return index == 1 || index == 2 ? OperandRole::Parameter : OperandRole::Data;
}

SmallVector<LayoutChoice> InstanceNormOp::getLayoutChoices(const CostModel &costs) {
  return costs.streamingChoices(*this, KernelClass::Norm);
}

bool InstanceNormOp::canRunInPlace() { return true; }

RuntimeCall InstanceNormOp::getRuntimeCall() {
  return {NORM_OP_INSTANCE_NORM,
          NormInstanceNormDesc{.epsilon = getEpsilon().convertToFloat(),
                               .groups = int64_t(getGroups().value_or(0)),
                               .activation = toRuntime(getActivationAttr()),
                               .finalActivation = toRuntime(getFinalActivationAttr())}};
}

bool InstanceNormOp::absorbActivation(ActivationAttr activation) {
  if (!getResidual())
    return detail::setActivationOnce(*this, activation);
  if (getFinalActivation())
    return false;
  setFinalActivationAttr(activation);
  return true;
}

bool InstanceNormOp::absorbResidual(Value residual) {
  if (getResidual())
    return false;
  getResidualMutable().assign(residual);
  return true;
}

bool InstanceNormOp::canReadInt8(unsigned index) { return index == 0; }
bool InstanceNormOp::canWriteInt8() { return !getResidual(); }

bool InstanceNormOp::ignoresChannelOffsets(unsigned index) {
  return index == 0 && (!getGroups() || int64_t(*getGroups()) == getType().getDimSize(1));
}

SmallVector<StringRef> InstanceNormOp::getFused() {
  SmallVector<StringRef> names = detail::namesOf(getActivationAttr());
  if (getResidual())
    names.push_back("add");
  names.append(detail::namesOf(getFinalActivationAttr()));
  return names;
}

} // namespace mlir::norm
