// The ops that bring a float tensor into the range of int8.
#include "Dialect/OpSupport.h"

#include <cmath>

namespace mlir::norm {

RankedTensorType extremesType(RankedTensorType tensor) {
  return coefficientsType(tensor).clone(
      {tensor.getDimSize(0), tensor.getDimSize(1), kExtremeCount});
}

LogicalResult ExtremesOp::verify() { return verifySpatialRank(*this, getInput().getType()); }

SmallVector<Size> ExtremesOp::inferSizes(const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(getInput());
  return {sizes[0], sizes[1], kExtremeCount};
}

OperandRole ExtremesOp::getResultRole(unsigned /*index*/) { return OperandRole::Parameter; }

bool ExtremesOp::canChangeLayout() { return true; }

SmallVector<LayoutChoice> ExtremesOp::getLayoutChoices(const CostModel &costs) {
  const Layout native = canHaveLayout(getInput().getType(), Layout::ChannelLast8)
                            ? Layout::ChannelLast8
                            : Layout::Linear;
  return llvm::map_to_vector(costs.possibleLayouts(*this), [&](Layout layout) {
    return LayoutChoice{layout, Layout::Linear,
                        costs.statisticsTime(getInput(), native) +
                            costs.hiddenConversionTime(getInput(), layout, native)};
  });
}

RuntimeCall ExtremesOp::getRuntimeCall() { return {NORM_OP_EXTREMES, NormExtremesDesc{}}; }

SmallVector<FitInt8Op::Source, NORM_MAX_SOURCES> FitInt8Op::getSources() {
  SmallVector<Source, NORM_MAX_SOURCES> sources;
  for (Value measure : getMeasures())
    if (sources.empty() || sources.back().coefficients ||
        tensorType(measure).getDimSize(2) != kCoefficientCount)
      sources.push_back({measure});
    else
      sources.back().coefficients = measure;
  return sources;
}

LogicalResult FitInt8Op::verify() {
  const auto sources = getSources();
  if (sources.empty() || sources.size() > NORM_MAX_SOURCES || // C1
      getSlopes().size() != sources.size() || getCoefficients().size() != sources.size() ||
      !llvm::all_of(getSlopes(), [](float slope) { return std::isfinite(slope); }))
    return emitOpError("needs one or two sources, each with a finite slope and a result");
  Size channels = 0;
  for (auto [source, fitted] : llvm::zip_equal(sources, getCoefficients())) {
    RankedTensorType extremes = tensorType(source.extremes);
    if (extremes.getDimSize(2) != kExtremeCount || // C2
        conflict(extremes.getDimSize(0), getScale().getType().getDimSize(0)))
      return emitOpError() << "extremes are " << extremes << " but must be [N, C, 2]";
    for (Value coefficients : {source.coefficients, Value(fitted)})
      if (coefficients && failed(verifyCoefficients(*this, source.extremes, coefficients)))
        return failure();
    channels = channels + SizeResolver().sizesOf(source.extremes)[1];
  }
  return verifyPerChannel(*this, "ranges", getRanges(), channels.staticValue()); // C3
}

SmallVector<Size> FitInt8Op::inferSizes(const SizeResolver &resolver) {
  return {resolver.sizesOf(getMeasures().front())[0], resolver.sizesOf(getSteps())[0]};
}

SmallVector<Size> FitInt8Op::inferResultSizes(unsigned index, const SizeResolver &resolver) {
  if (index == 0)
    return inferSizes(resolver);
  SmallVector<Size> sizes = resolver.sizesOf(getSources()[index - 1].extremes);
  return {sizes[0], sizes[1], kCoefficientCount};
}

OperandRole FitInt8Op::getOperandRole(unsigned /*index*/) { return OperandRole::Parameter; }

OperandRole FitInt8Op::getResultRole(unsigned /*index*/) { return OperandRole::Parameter; }

SmallVector<LayoutChoice> FitInt8Op::getLayoutChoices(const CostModel & /*costs*/) {
  return {{Layout::Linear, Layout::Linear, 0}};
}

RuntimeCall FitInt8Op::getRuntimeCall() {
  NormFitInt8Desc desc{};
  for (const Source &source : getSources())
    desc.hasCoefficients[desc.sourceCount++] = bool(source.coefficients);
  llvm::copy(getSlopes(), desc.slopes);
  return {NORM_OP_FIT_INT8, desc};
}

} // namespace mlir::norm
