#include "Import/Rules.h"

namespace mlir::norm::importer {
namespace {

Item buildMaxRoiPool(Node &node) {
  Value input = node.tensor(0), boxes = node.tensor(1);
  require(tensorType(boxes).getRank() == 2, "its boxes must be [R, 5], not ",
          toText(tensorType(boxes).getShape()));
  Shape bins = node.integers("pooled_shape").value_or(Shape());
  require(bins.size() == 2, "pooled_shape is ", toText(bins), " but must have two sizes");
  Type f32 = node.builder.getF32Type();
  if (tensorType(boxes).getElementType() != f32)
    boxes = node.buildTyped<CastOp>(tensorType(boxes).clone(f32), boxes);
  return node.build<RoiPoolOp>(input, Type(), input, boxes, bins,
                               APFloat(node.real("spatial_scale", 1)));
}

} // namespace

ArrayRef<Rule> regionRules() {
  static constexpr Rule kRules[] = {{"MaxRoiPool", buildMaxRoiPool}};
  return kRules;
}

} // namespace mlir::norm::importer
