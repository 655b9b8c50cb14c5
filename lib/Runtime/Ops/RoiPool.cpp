#include "Ops/Ops.h"

#include <cmath>

namespace normrt {
namespace {

int64_t countBoxes(const Tensor &boxes, int64_t images) {
  bool namesImages = boxes.rank == 2 && boxes.sizes[1] == 5;
  bool isPerImage = boxes.rank == 3 && boxes.sizes[0] == images && boxes.sizes[2] == 4;
  require(boxes.type == NORM_F32 && boxes.layout == NORM_LINEAR && (namesImages || isPerImage),
          "the boxes must be linear f32 of shape Rx5 or ", images, "xRx4, but are ", boxes);
  return namesImages ? boxes.sizes[0] : images * boxes.sizes[1];
}

void checkArgmax(const Tensor &argmax, const Tensor &x, const Tensor &y) {
  require(argmax.type == NORM_I32 && argmax.sameOffsets(y.withLayout(NORM_LINEAR)),
          "the argmax must be linear int32 with the shape of ", y, ", but is ", argmax);
  require(x.geometry().plane <= INT32_MAX, "an int32 argmax cannot number the pixels of ", x);
}

/// Pooling is several times faster when channels are neighbours, unless few pixels are read at all.
bool isWorthTransposing(const Tensor &x, const Tensor &y) {
  return x.layout == NORM_LINEAR && x.channels() >= 8 && !x.empty() &&
         2 * y.elements() >= x.elements();
}

} // namespace

void addRoiPool(Recipe &recipe, const NormRoiPoolDesc &desc, const OpOperands &operands) {
  operands.requireCounts(2, 2, 2);
  const Tensor &x = operands.inputs[0].tensor, &boxes = operands.inputs[1].tensor;
  const Tensor &y = operands.outputs[0].tensor;
  require(x.rank == 4, "the input must have rank 4, but is ", x);
  requireNumeric(x, "the input");
  require(std::isfinite(desc.spatialScale) && desc.spatialScale > 0,
          "the spatial scale must be finite and positive, but is ", desc.spatialScale);
  int64_t boxCount = countBoxes(boxes, x.sizes[0]);
  require(y.rank == 4 && y.sizes[2] > 0 && y.sizes[3] > 0,
          "the output must have rank 4 and at least one bin, but is ", y);
  requireShape(y, {boxCount, x.channels(), y.sizes[2], y.sizes[3]}, "the output");
  require(y.sameEncoding(x), "the output is ", y, " but must have the type and quantisation of ",
          x);
  Tensor form = y.withLayout(y.sameOffsets(y.withLayout(x.layout)) ? x.layout : NORM_LINEAR);
  require(y.sameOffsets(form), "the output is ", y, " but must be linear or have the layout of ",
          x);
  bool hasArgmax = operands.outputs.size() == 2;
  if (hasArgmax)
    checkArgmax(operands.outputs[1].tensor, x, y);
  if (y.empty())
    return;

  std::vector<Operand> inputs = operands.inputs;
  if (isWorthTransposing(x, y))
    inputs[0] = converted(recipe, inputs[0], x.withLayout(NORM_CHANNEL_LAST_8));
  RoiPoolProblem problem{.input = inputs[0].tensor.geometry(),
                         .output = form.geometry(),
                         .encoding = x.encoding(),
                         .height = x.sizes[2],
                         .width = x.sizes[3],
                         .boxes = boxCount,
                         .boxesPerImage = boxes.rank == 3 ? boxes.sizes[1] : 0,
                         .pooledHeight = y.sizes[2],
                         .pooledWidth = y.sizes[3],
                         .spatialScale = desc.spatialScale,
                         .hasArgmax = hasArgmax};
  recipe.add(recipe.backend.roiPool(problem), inputs, operands.outputs);
}

} // namespace normrt
