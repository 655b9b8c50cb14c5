// The ops that sample a map at boxes or at a grid.
#include "Import/Rules.h"

namespace mlir::norm::importer {
namespace {

Item buildMaxRoiPool(Node &node) {
  Value input = node.tensor(0), boxes = node.tensor(1);
  require(tensorType(boxes).getRank() == 2, "its boxes must be [R, 5], not ",
          toText(tensorType(boxes).getShape()));
  Shape bins = node.integers("pooled_shape").value_or(Shape());
  require(bins.size() == 2, "pooled_shape is ", toText(bins), " but must have two sizes");
  boxes = node.rounded(boxes, node.builder.getF32Type());
  return node.build<RoiPoolOp>(input, Type(), input, boxes, bins,
                               APFloat(node.real("spatial_scale", 1)));
}

Item buildRoiAlign(Node &node) {
  const Value input = node.tensor(0),
              corners = node.rounded(node.tensor(1), node.builder.getF32Type());
  require(tensorType(corners).getRank() == 2, "its boxes must be [R, 4], not ",
          toText(tensorType(corners).getShape()));
  const Value images = node.reshape(node.numbers(2), {node.sizesOf(1)[0], 1});
  const Value boxes = node.build<ConcatOp>(
      corners, ValueRange{node.rounded(images, node.builder.getF32Type()), corners}, 1);
  const bool isHalfPixel =
      node.choice("coordinate_transformation_mode", {"output_half_pixel", "half_pixel"},
                  node.opset() < 16 ? 0 : 1) == 1;
  return node.build<RoiAlignOp>(
      input, input, boxes, Shape{node.integer("output_height", 1), node.integer("output_width", 1)},
      APFloat(node.real("spatial_scale", 1)),
      std::max<int64_t>(node.integer("sampling_ratio", 0), 0),
      node.choice("mode", {"avg", "max"}) == 1, isHalfPixel);
}

Item buildGridSample(Node &node) {
  constexpr int64_t kTaps[]{2, 2, 1, 4, 4};
  const Value input = node.tensor(0), grid = node.tensor(1);
  return node.build<GridSampleOp>(
      input, input, grid,
      kTaps[node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
      PadMode(node.choice("padding_mode", {"zeros", "reflection", "border"})),
      node.integer("align_corners", 0) != 0);
}

} // namespace

ArrayRef<Rule> regionRules() {
  static constexpr Rule kRules[] = {
      {"GridSample", buildGridSample, nullptr, "Rank 3 to 5"},
      {"MaxRoiPool", buildMaxRoiPool},
      {"RoiAlign", buildRoiAlign, nullptr, "Up to 1,024 samples along an axis of a bin"}};
  return kRules;
}

} // namespace mlir::norm::importer
