#include "Dialect/OpSupport.h"

namespace mlir::norm {

LogicalResult RoiPoolOp::verify() {
  RankedTensorType input = getInput().getType(), boxes = getBoxes().getType();
  if (input.getRank() != 4) // C1
    return emitOpError() << "input has rank " << input.getRank() << " but must have rank 4";
  bool namesImages = boxes.getRank() == 2 && !conflict(boxes.getDimSize(1), 5);
  bool isPerImage = boxes.getRank() == 3 && !conflict(boxes.getDimSize(2), 4) &&
                    !conflict(boxes.getDimSize(0), input.getDimSize(0));
  if (!namesImages && !isPerImage) // C2
    return emitOpError() << "boxes are " << boxes
                         << " but must be [R, 5], or [N, R, 4] for the N images of " << input;
  if (getBins().size() != 2 || *llvm::min_element(getBins()) < 1) // C3
    return emitOpError("needs two positive numbers of bins");
  if (!getSpatialScale().isFinite() || getSpatialScale().convertToFloat() <= 0)
    return emitOpError() << "scale must be finite and positive, but is "
                         << getSpatialScale().convertToFloat();
  if (Layout layout = layoutOf(getResult().getType());
      layout != Layout::Linear && layout != layoutOf(input)) // C4
    return emitOpError() << "result must be linear or " << layoutName(input) << ", as the input is";
  if (getArgmax() && getArgmax().getType().getEncoding())
    return emitOpError("argmax must be linear");
  return success();
}

SmallVector<Size> RoiPoolOp::inferSizes(const SizeResolver &resolver) {
  SmallVector<Size> boxes = resolver.sizesOf(getBoxes());
  return {boxes.size() == 3 ? boxes[0] * boxes[1] : boxes[0], resolver.sizesOf(getInput())[1],
          getBins()[0], getBins()[1]};
}

OperandRole RoiPoolOp::getOperandRole(unsigned index) {
  return index == 0 ? OperandRole::Data : OperandRole::Parameter;
}

bool RoiPoolOp::canChangeLayout() { return true; }
bool RoiPoolOp::passesCodesOn() { return true; }

SmallVector<LayoutChoice> RoiPoolOp::getLayoutChoices(const CostModel &costs) {
  SmallVector<LayoutChoice> choices;
  for (Layout layout : costs.possibleLayouts(*this)) {
    auto time = [&](Layout result) {
      return costs.streamingTime(KernelClass::RoiPool, getInput(), layout,
                                 costs.bytes(getResult(), result));
    };
    choices.push_back({layout, Layout::Linear, time(Layout::Linear)});
    if (layout != Layout::Linear && !getArgmax())
      choices.push_back({layout, layout, time(layout)});
  }
  return choices;
}

RuntimeCall RoiPoolOp::getRuntimeCall() {
  return {NORM_OP_ROI_POOL, NormRoiPoolDesc{.spatialScale = getSpatialScale().convertToFloat()}};
}

} // namespace mlir::norm
