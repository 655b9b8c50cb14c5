#include "Dialect/OpSupport.h"

namespace mlir::norm {
namespace {

LogicalResult verifyEpsilon(Operation *op, const APFloat &epsilon) {
  if (!epsilon.isFinite() || epsilon.convertToFloat() < 0)
    return op->emitOpError() << "epsilon must be finite and not negative, but is " << epsilon.convertToFloat();
  return success();
}

} // namespace

LogicalResult InstanceNormOp::verify() {
  RankedTensorType input = getInput().getType();
  if (failed(verifySpatialRank(*this, input))) // C1
    return failure();
  int64_t channels = input.getDimSize(1);
  if (failed(verifyPerChannel(*this, "scale", getScale(), channels)) || // C2
      failed(verifyPerChannel(*this, "bias", getBias(), channels)))
    return failure();
  if (failed(verifyEpsilon(*this, getEpsilon()))) // C3
    return failure();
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

LogicalResult L2NormalizeOp::verify() {
  RankedTensorType input = getInput().getType();
  if (input.getRank() < 2) // C1
    return emitOpError() << "input has rank " << input.getRank() << " but must have rank 2 or more";
  if (getWeight() && getWeight().getType().getDimSize(0) != 1 && // C2
      failed(verifyPerChannel(*this, "weight", getWeight(), input.getDimSize(1))))
    return failure();
  return verifyEpsilon(*this, getEpsilon()); // C3
}

OperandRole L2NormalizeOp::getOperandRole(unsigned index) {
  return index == 0 ? OperandRole::Data : OperandRole::Parameter;
}

SmallVector<LayoutChoice> L2NormalizeOp::getLayoutChoices(const CostModel &costs) {
  return costs.streamingChoices(*this, KernelClass::L2Normalize);
}

bool L2NormalizeOp::canRunInPlace() { return true; }

RuntimeCall L2NormalizeOp::getRuntimeCall() {
  return {NORM_OP_L2_NORMALIZE, NormL2NormalizeDesc{.epsilon = getEpsilon().convertToFloat(),
                                                    .epsilonPlace = int32_t(getEpsilonPlace()),
                                                    .acrossSpatial = getAcrossSpatial()}};
}

} // namespace mlir::norm
