#include "Dialect/OpSupport.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::norm {
namespace {

LogicalResult verifyEpsilon(Operation *op, const APFloat &epsilon) {
  if (!epsilon.isFinite() || epsilon.convertToFloat() < 0)
    return op->emitOpError() << "epsilon must be finite and not negative, but is "
                             << epsilon.convertToFloat();
  return success();
}

// What follows the norm is the same in `instance_norm` and `apply`.

template <class Op> LogicalResult verifyResidual(Op op) {
  if (op.getResidual() && op.getResidual().getType() != op.getType())
    return op.emitOpError() << "residual is " << op.getResidual().getType() << " but the result is "
                            << op.getType();
  if (op.getFinalActivation() && !op.getResidual())
    return op.emitOpError("has a final activation but no residual");
  return success();
}

template <class Op> SmallVector<Size> sizesWithResidual(Op op, const SizeResolver &resolver) {
  return op.getResidual() ? broadcastSizes({op.getInput(), op.getResidual()}, resolver)
                          : resolver.sizesOf(op.getInput());
}

template <class Op> bool appendActivation(Op op, ActivationAttr activation) {
  if (!op.getResidual())
    return detail::setActivationOnce(op, activation);
  if (op.getFinalActivation())
    return false;
  op.setFinalActivationAttr(activation);
  return true;
}

template <class Op> bool appendResidual(Op op, Value residual) {
  if (op.getResidual())
    return false;
  op.getResidualMutable().assign(residual);
  return true;
}

template <class Op> SmallVector<StringRef> namesOfAppended(Op op) {
  SmallVector<StringRef> names = detail::namesOf(op.getActivationAttr());
  if (op.getResidual())
    names.push_back("add");
  names.append(detail::namesOf(op.getFinalActivationAttr()));
  return names;
}

} // namespace

LogicalResult verifyNormParameters(Operation *op, RankedTensorType input, Value scale, Value bias,
                                   const APFloat &epsilon, std::optional<uint64_t> groups) {
  int64_t channels = input.getDimSize(1);
  if (failed(verifyPerChannel(op, "scale", scale, channels)) || // C2
      failed(verifyPerChannel(op, "bias", bias, channels)))
    return failure();
  if (failed(verifyEpsilon(op, epsilon))) // C3
    return failure();
  auto count = int64_t(groups.value_or(1));
  if (count < 1 || (ShapedType::isStatic(channels) && channels % count != 0)) // C4
    return op->emitOpError() << count << " groups do not divide the channels of " << input;
  return success();
}

RankedTensorType coefficientsType(RankedTensorType tensor) {
  return RankedTensorType::get({tensor.getDimSize(0), tensor.getDimSize(1), kCoefficientCount},
                               Float32Type::get(tensor.getContext()));
}

LogicalResult verifyCoefficients(Operation *op, Value tensor, Value coefficients) {
  RankedTensorType needed = coefficientsType(tensorType(tensor));
  if (failed(verifyCompatibleShape(needed, coefficients.getType())))
    return op->emitOpError() << "coefficients are " << coefficients.getType() << " but must be "
                             << needed;
  return success();
}

LogicalResult InstanceNormOp::verify() {
  RankedTensorType input = getInput().getType();
  if (failed(verifySpatialRank(*this, input)) || // C1
      failed(verifyNormParameters(*this, input, getScale(), getBias(), getEpsilon(), getGroups())))
    return failure();
  return verifyResidual(*this); // C5
}

SmallVector<Size> InstanceNormOp::inferSizes(const SizeResolver &resolver) {
  return sizesWithResidual(*this, resolver);
}

RangeRole InstanceNormOp::getRangeRole() { return RangeRole::Normalizes; }

OperandRole InstanceNormOp::getOperandRole(unsigned index) {
  return index == 1 || index == 2 ? OperandRole::Parameter : OperandRole::Data;
}

SmallVector<LayoutChoice> InstanceNormOp::getLayoutChoices(const CostModel &costs) {
  return costs.streamingChoices(*this, KernelClass::Norm);
}

bool InstanceNormOp::canRunInPlace() { return true; }
bool InstanceNormOp::canWriteSlice() { return true; }

RuntimeCall InstanceNormOp::getRuntimeCall() {
  return {NORM_OP_INSTANCE_NORM,
          NormInstanceNormDesc{.epsilon = getEpsilon().convertToFloat(),
                               .groups = int64_t(getGroups().value_or(0)),
                               .activation = toRuntime(getActivationAttr()),
                               .finalActivation = toRuntime(getFinalActivationAttr()),
                               .activationBeta = toFunction(getActivationAttr()).beta,
                               .finalActivationBeta = toFunction(getFinalActivationAttr()).beta}};
}

bool InstanceNormOp::absorbActivation(ActivationAttr activation) {
  return appendActivation(*this, activation);
}

bool InstanceNormOp::absorbResidual(Value residual) { return appendResidual(*this, residual); }

bool InstanceNormOp::canReadInt8(unsigned index) { return index == 0; }
bool InstanceNormOp::canWriteInt8() { return !getResidual(); }

bool InstanceNormOp::ignoresChannelOffsets(unsigned index) {
  return index == 0 && (!getGroups() || int64_t(*getGroups()) == getType().getDimSize(1));
}

std::optional<ChannelParameters> InstanceNormOp::getChannelParameters() {
  if (getActivation() || getResidual())
    return std::nullopt;
  return ChannelParameters{.axis = 1, .scale = getScaleMutable(), .shift = getBiasMutable()};
}

SmallVector<StringRef> InstanceNormOp::getFused() { return namesOfAppended(*this); }

LogicalResult StatisticsOp::verify() {
  RankedTensorType input = getInput().getType();
  if (failed(verifySpatialRank(*this, input)))
    return failure();
  return verifyNormParameters(*this, input, getScale(), getBias(), getEpsilon(), getGroups());
}

SmallVector<Size> StatisticsOp::inferSizes(const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(getInput());
  return {sizes[0], sizes[1], kCoefficientCount};
}

OperandRole StatisticsOp::getOperandRole(unsigned index) {
  return index == 0 ? OperandRole::Data : OperandRole::Parameter;
}

OperandRole StatisticsOp::getResultRole(unsigned /*index*/) { return OperandRole::Parameter; }

bool StatisticsOp::canChangeLayout() { return true; }

SmallVector<LayoutChoice> StatisticsOp::getLayoutChoices(const CostModel &costs) {
  return llvm::map_to_vector(costs.possibleLayouts(*this), [&](Layout layout) {
    return LayoutChoice{layout, Layout::Linear, costs.statisticsTime(getInput(), layout)};
  });
}

RuntimeCall StatisticsOp::getRuntimeCall() {
  return {NORM_OP_STATISTICS, NormStatisticsDesc{.epsilon = getEpsilon().convertToFloat(),
                                                 .groups = int64_t(getGroups().value_or(0))}};
}

LogicalResult ApplyOp::verify() {
  if (failed(verifySpatialRank(*this, getInput().getType())) ||         // C1
      failed(verifyCoefficients(*this, getInput(), getCoefficients()))) // C2
    return failure();
  return verifyResidual(*this); // C3
}

SmallVector<Size> ApplyOp::inferSizes(const SizeResolver &resolver) {
  return sizesWithResidual(*this, resolver);
}

RangeRole ApplyOp::getRangeRole() { return RangeRole::Normalizes; }

OperandRole ApplyOp::getOperandRole(unsigned index) {
  return index == 1 ? OperandRole::Parameter : OperandRole::Data;
}

SmallVector<LayoutChoice> ApplyOp::getLayoutChoices(const CostModel &costs) {
  return costs.streamingChoices(*this, KernelClass::Elementwise);
}

bool ApplyOp::canRunInPlace() { return true; }
bool ApplyOp::canWriteSlice() { return true; }

RuntimeCall ApplyOp::getRuntimeCall() {
  return {NORM_OP_APPLY,
          NormApplyDesc{.activation = toRuntime(getActivationAttr()),
                        .finalActivation = toRuntime(getFinalActivationAttr()),
                        .activationBeta = toFunction(getActivationAttr()).beta,
                        .finalActivationBeta = toFunction(getFinalActivationAttr()).beta}};
}

bool ApplyOp::absorbActivation(ActivationAttr activation) {
  return appendActivation(*this, activation);
}

bool ApplyOp::absorbResidual(Value residual) { return appendResidual(*this, residual); }

SmallVector<StringRef> ApplyOp::getFused() { return namesOfAppended(*this); }

LogicalResult L2NormalizeOp::verify() {
  RankedTensorType input = getInput().getType();
  if (input.getRank() < 2) // C1
    return emitOpError() << "input has rank " << input.getRank() << " but must have rank 2 or more";
  if (getWeight() && getWeight().getType().getDimSize(0) != 1 && // C2
      failed(verifyPerChannel(*this, "weight", getWeight(), input.getDimSize(1))))
    return failure();
  return verifyEpsilon(*this, getEpsilon()); // C3
}

RangeRole L2NormalizeOp::getRangeRole() { return RangeRole::Follows; }

OperandRole L2NormalizeOp::getOperandRole(unsigned index) {
  return index == 0 ? OperandRole::Data : OperandRole::Parameter;
}

SmallVector<LayoutChoice> L2NormalizeOp::getLayoutChoices(const CostModel &costs) {
  return costs.streamingChoices(*this, KernelClass::L2Normalize);
}

bool L2NormalizeOp::canRunInPlace() { return true; }

std::optional<ChannelParameters> L2NormalizeOp::getChannelParameters() {
  return ChannelParameters{.axis = 1, .scale = getWeightMutable()};
}

RuntimeCall L2NormalizeOp::getRuntimeCall() {
  return {NORM_OP_L2_NORMALIZE, NormL2NormalizeDesc{.epsilon = getEpsilon().convertToFloat(),
                                                    .epsilonPlace = int32_t(getEpsilonPlace()),
                                                    .acrossSpatial = getAcrossSpatial()}};
}

} // namespace mlir::norm
