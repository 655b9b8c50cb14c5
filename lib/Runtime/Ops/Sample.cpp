// Resize and pool: the ops whose outputs are made from nearby inputs of the same channel.
#include "Ops/Ops.h"

#include <algorithm>
#include <cmath>

namespace normrt {
namespace {

void checkOperands(const OpOperands &operands) {
  operands.requireCounts(1, 1);
  const Tensor &x = operands.inputs[0].tensor, &y = operands.outputs[0].tensor;
  requireSpatial(x, "the input");
  requireFloat(x, "the input");
  requireFloat(y, "the output");
  require(y.rank == x.rank && y.sizes[0] == x.sizes[0] && y.channels() == x.channels(),
          "the output is ", y, " but must have the rank, batch and channels of ", x);
}

template <class Problem>
void addSampler(Recipe &recipe, const OpOperands &operands, Problem problem,
                Kernel (Backend::*kernel)(const Problem &) const) {
  const Operand &input = operands.inputs[0], &output = operands.outputs[0];
  if (output.tensor.empty())
    return;
  Tensor y = output.tensor.withType(recipe.backend.samplingType(output.tensor.type));
  problem.type = y.type;
  problem.slabs = y.geometry().slabs();
  problem.lanes = y.geometry().lanes;
  Tensor x = y.withShape(input.tensor.shape());
  Operand source = isSliceLike(input.tensor, x) ? input : converted(recipe, input, x);
  Operand result = isSliceLike(output.tensor, y) ? output : staging(recipe, output, y);
  problem.inputPitch = source.tensor.pitch();
  problem.outputPitch = result.tensor.pitch();
  recipe.add((recipe.backend.*kernel)(problem), {source}, {result});
  deliver(recipe, result, output);
}

bool coversInput(const WindowAxis &axis) {
  return axis.taps == axis.inputSize && axis.dilation == 1 && axis.before == 0 && axis.after == 0;
}

} // namespace

void addResize(Recipe &recipe, const NormResizeDesc &desc, const OpOperands &operands) {
  checkOperands(operands);
  const Tensor &x = operands.inputs[0].tensor, &y = operands.outputs[0].tensor;
  require(desc.sampling >= NORM_NEAREST_FLOOR && desc.sampling <= NORM_INTERPOLATE_LINEAR,
          "unknown sampling ", desc.sampling);
  require(desc.coordinates >= NORM_ASYMMETRIC && desc.coordinates <= NORM_ALIGN_CORNERS,
          "unknown coordinate mode ", desc.coordinates);
  require(y.empty() || !x.empty(), "cannot resize the empty ", x, " to ", y);

  ResizeProblem problem{};
  problem.sampling = desc.sampling;
  problem.coordinates = desc.coordinates;
  for (int index = 0; index < NORM_MAX_SPATIAL_RANK; ++index) {
    int given = index - (NORM_MAX_SPATIAL_RANK - x.spatialRank());
    float scale = given < 0 ? 1 : desc.scales[given];
    require(std::isfinite(scale) && scale >= 0, "a scale is ", scale);
    int64_t from = x.extent()[index], to = y.extent()[index];
    problem.axes[index] = {from, to, scale > 0 ? scale : float(to) / float(from)};
  }
  addSampler(recipe, operands, problem, &Backend::resize);
}

void addPool(Recipe &recipe, const NormPoolDesc &desc, const OpOperands &operands) {
  checkOperands(operands);
  const Tensor &x = operands.inputs[0].tensor;
  require(desc.kind >= NORM_POOL_MAX && desc.kind <= NORM_POOL_AVERAGE_WITH_PADDING,
          "unknown pooling ", desc.kind);

  PoolProblem problem{};
  problem.kind = desc.kind;
  std::vector<int64_t> shape = x.shape();
  for (int index = 0; index < x.spatialRank(); ++index) {
    WindowAxis axis = readWindowAxis(desc.window, index, desc.taps[index]);
    axis.inputSize = x.sizes[2 + index];
    shape[2 + index] = axis.outputSize = countWindows(axis, desc.ceilMode != 0);
    problem.axes[NORM_MAX_SPATIAL_RANK - x.spatialRank() + index] = axis;
  }
  requireShape(operands.outputs[0].tensor, shape, "the output");
  // A sampler would leave a whole plane to one thread.
  if (std::ranges::all_of(problem.axes, coversInput) && !x.isSlice() &&
      !operands.outputs[0].tensor.isSlice())
    return addReduce(recipe,
                     {.kind = desc.kind == NORM_POOL_MAX ? NORM_REDUCE_MAX : NORM_REDUCE_MEAN,
                      .axes = ((1U << x.spatialRank()) - 1) << 2},
                     operands);
  addSampler(recipe, operands, problem, &Backend::pool);
}

} // namespace normrt
