// The ops that read where another tensor says, and those that make or convert whole numbers.
#include "Dialect/OpSupport.h"

namespace mlir::norm {

LogicalResult GatherOp::verify() {
  const RankedTensorType input = getInput().getType(), indices = getIndices().getType();
  if (getAxis() >= uint64_t(input.getRank()))
    return emitOpError() << "axis " << int64_t(getAxis()) << " is not one of " << input;
  bool fits = input.getRank() == indices.getRank(); // C1
  for (int64_t axis = 0; fits && axis < input.getRank(); ++axis)
    fits = std::cmp_equal(axis, getAxis()) || input.getDimSize(axis) == 1 ||
           indices.getDimSize(axis) == 1 ||
           !conflict(input.getDimSize(axis), indices.getDimSize(axis));
  return fits ? success() : emitOpError() << "cannot index " << input << " with " << indices;
}

SmallVector<Size> GatherOp::inferSizes(const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(getIndices());
  for (auto [axis, size, own] : llvm::enumerate(sizes, resolver.sizesOf(getInput())))
    if (axis != getAxis())
      size = broadcastSize(getInput().getType().getDimSize(axis), own,
                           getIndices().getType().getDimSize(axis), size);
  return sizes;
}

RuntimeCall GatherOp::getRuntimeCall() {
  return {NORM_OP_GATHER, NormGatherDesc{.axis = int32_t(getAxis())}};
}

LogicalResult GridSampleOp::verify() {
  const RankedTensorType input = getInput().getType(), grid = getGrid().getType();
  if (failed(verifySpatialRank(*this, input))) // C1
    return failure();
  if (grid.getRank() != input.getRank() || conflict(grid.getDimSize(0), input.getDimSize(0)) ||
      conflict(grid.getShape().back(), input.getRank() - 2))
    return emitOpError() << "cannot sample " << input << " at the grid " << grid;
  if (!llvm::is_contained({1U, 2U, 4U}, getTaps()) || getPadMode() == PadMode::wrap) // C2
    return emitOpError("needs 1, 2 or 4 taps, and a padding that does not wrap");
  return success();
}

SmallVector<Size> GridSampleOp::inferSizes(const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(getInput());
  const SmallVector<Size> grid = resolver.sizesOf(getGrid());
  std::copy(grid.begin() + 1, grid.end() - 1, sizes.begin() + 2);
  return sizes;
}

NormGridSampleDesc GridSampleOp::describe() {
  return {.taps = int32_t(getTaps()),
          .padMode = int32_t(getPadMode()),
          .alignsCorners = getAlignCorners()};
}

RuntimeCall GridSampleOp::getRuntimeCall() { return {NORM_OP_GRID_SAMPLE, describe()}; }

LogicalResult RoiAlignOp::verify() {
  constexpr uint64_t kMostSamples = 1024;
  const RankedTensorType boxes = getBoxes().getType();
  if (getInput().getType().getRank() != 4 || boxes.getRank() != 2 ||
      conflict(boxes.getDimSize(1), 5)) // C1
    return emitOpError("needs an input of rank 4, and boxes [R, 5]");
  const APFloat scale = getSpatialScale();
  if (getBins().size() != 2 || *llvm::min_element(getBins()) < 1 || !scale.isFiniteNonZero() ||
      scale.isNegative() || getSamples() > kMostSamples) // C2
    return emitOpError(
        "needs two positive numbers of bins, a positive scale, and 0 to 1024 samples");
  return success();
}

SmallVector<Size> RoiAlignOp::inferSizes(const SizeResolver &resolver) {
  return {resolver.sizesOf(getBoxes())[0], resolver.sizesOf(getInput())[1], getBins()[0],
          getBins()[1]};
}

NormRoiAlignDesc RoiAlignOp::describe() {
  return {.spatialScale = getSpatialScale().convertToFloat(),
          .samples = int32_t(getSamples()),
          .takesMaximum = getMaximum(),
          .isHalfPixel = getHalfPixel()};
}

RuntimeCall RoiAlignOp::getRuntimeCall() { return {NORM_OP_ROI_ALIGN, describe()}; }

LogicalResult RangeOp::verify() {
  return verifyDynamicCount(*this, "sizes", getType().getShape(), getSizes());
}

SmallVector<Size> RangeOp::inferSizes(const SizeResolver &resolver) {
  return resolver.merge(getType().getShape(), getSizes());
}

RangeRole RangeOp::getRangeRole() { return RangeRole::Grows; }

SmallVector<LayoutChoice> RangeOp::getLayoutChoices(const CostModel & /*costs*/) {
  return {{Layout::Linear, Layout::Linear, 0}};
}

RuntimeCall RangeOp::getRuntimeCall() {
  RuntimeCall call(NORM_OP_RANGE, NormRangeDesc{});
  call.dynamicFields.push_back({offsetof(NormRangeDesc, first), getFirst()});
  return call;
}

LogicalResult CastIntegersOp::verify() {
  const RankedTensorType from = tensorType(getInput()), to = tensorType(getResult());
  if (from.getElementType().isFloat() == to.getElementType().isFloat() || to.getEncoding()) // C1
    return emitOpError("converts a linear tensor from integers to floats, or back");
  return success();
}

RangeRole CastIntegersOp::getRangeRole() { return RangeRole::Grows; }

SmallVector<LayoutChoice> CastIntegersOp::getLayoutChoices(const CostModel & /*costs*/) {
  return {{Layout::Linear, Layout::Linear, 0}};
}

RuntimeCall CastIntegersOp::getRuntimeCall() { return {NORM_OP_CONVERT, NormConvertDesc{}}; }

} // namespace mlir::norm
