// The ops that read where another tensor tells them to, and the one that counts.
#include "Core/Visits.h"
#include "Ops/Ops.h"

namespace normrt {
namespace {

void checkOperands(const OpOperands &operands, const char *positions) {
  operands.requireCounts(2, 2);
  requireFloat(operands.inputs[0].tensor, "the input");
  requireFloat(operands.inputs[1].tensor, positions);
  requireFloat(operands.outputs[0].tensor, "the output");
}

/// From the input and its positions, which the kernel takes in f32.
template <class Problem>
void addSampling(Recipe &recipe, Kernel (Backend::*kernel)(const Problem &) const, Problem problem,
                 const OpOperands &operands) {
  const Operand &x = operands.inputs[0], &positions = operands.inputs[1], &y = operands.outputs[0];
  if (y.tensor.empty())
    return;
  require(!x.tensor.empty(), "there is nothing to read in ", x.tensor);
  const Operand source = converted(recipe, x, sampledForm(recipe, x.tensor));
  const Operand result = staging(recipe, y, source.tensor.withShape(y.tensor.shape()));
  problem.type = source.tensor.type;
  problem.inputCount = 2;
  recipe.add((recipe.backend.*kernel)(problem),
             {source, converted(recipe, positions, {NORM_F32, positions.tensor.shape()})},
             {result});
  deliver(recipe, result, y);
}

/// Of a linear tensor. Zero where it is broadcast.
int64_t strideOf(const Tensor &tensor, int axis) {
  int64_t stride = tensor.sizes[axis] == 1 ? 0 : 1;
  for (int inner = axis + 1; inner < tensor.rank; ++inner)
    stride *= tensor.sizes[inner];
  return stride;
}

} // namespace

void addGather(Recipe &recipe, const NormGatherDesc &desc, const OpOperands &operands) {
  checkOperands(operands, "the indices");
  const Tensor &x = operands.inputs[0].tensor, &indices = operands.inputs[1].tensor;
  require(desc.axis >= 0 && desc.axis < x.rank, "there is no axis ", desc.axis, " in ", x);
  require(indices.rank == x.rank, "the indices are ", indices, " but the input is ", x);
  GatherProblem problem{};
  problem.length = x.sizes[desc.axis];
  problem.stride = strideOf(x, desc.axis);
  std::vector<int64_t> shape = indices.shape();
  for (int axis = 0; axis < x.rank; ++axis) {
    const int64_t own = axis == desc.axis ? 1 : x.sizes[axis];
    require(own == shape[axis] || own == 1 || shape[axis] == 1, "cannot broadcast ", x, " with ",
            indices);
    shape[axis] = own == 1 ? shape[axis] : own;
    if (shape[axis] == 1 && axis != desc.axis)
      continue;
    problem.sizes[problem.loops] = shape[axis];
    problem.dataStrides[problem.loops] = axis == desc.axis ? 0 : strideOf(x, axis);
    problem.indexStrides[problem.loops++] = strideOf(indices, axis);
  }
  requireShape(operands.outputs[0].tensor, shape, "the output");
  problem.columns = problem.sizes[problem.loops - 1];
  problem.rows = Tensor(NORM_F32, shape).elements() / std::max<int64_t>(problem.columns, 1);
  addSampling(recipe, &Backend::gather, problem, operands);
}

void addGridSample(Recipe &recipe, const NormGridSampleDesc &desc, const OpOperands &operands) {
  checkOperands(operands, "the grid");
  const Tensor &x = operands.inputs[0].tensor, &grid = operands.inputs[1].tensor;
  requireSpatial(x, "the input");
  require(desc.taps == 1 || desc.taps == 2 || desc.taps == 4, "there are 1, 2 or 4 taps, not ",
          desc.taps);
  require(desc.padMode >= NORM_PAD_CONSTANT && desc.padMode <= NORM_PAD_EDGE,
          "it cannot pad in mode ", desc.padMode);
  require(grid.rank == x.rank && grid.sizes[0] == x.sizes[0] &&
              grid.sizes[x.rank - 1] == x.spatialRank(),
          "the grid ", grid, " does not fit the input ", x);
  GridSampleProblem problem{.desc = desc, .axes = x.spatialRank(), .positions = 1};
  std::vector<int64_t> shape{x.sizes[0], x.channels()};
  for (int axis = 0; axis < problem.axes; ++axis) {
    problem.sizes[axis] = x.sizes[x.rank - 1 - axis];
    require(problem.sizes[axis] <= 1 << 24, "an axis of ", x,
            " is too long for coordinates in f32");
    problem.positions *= shape.emplace_back(grid.sizes[1 + axis]);
  }
  requireShape(operands.outputs[0].tensor, shape, "the output");
  problem.rows = x.sizes[0] * problem.positions;
  problem.columns = x.channels();
  addSampling(recipe, &Backend::gridSample, problem, operands);
}

void addRoiAlign(Recipe &recipe, const NormRoiAlignDesc &desc, const OpOperands &operands) {
  checkOperands(operands, "the boxes");
  const Tensor &x = operands.inputs[0].tensor, &boxes = operands.inputs[1].tensor;
  const Tensor &y = operands.outputs[0].tensor;
  require(x.rank == 4 && y.rank == 4, "the input and the output must have rank 4, but are ", x,
          " and ", y);
  require(std::max({x.sizes[0], x.sizes[2], x.sizes[3]}) <= 1 << 24, "an axis of ", x,
          " is too long for coordinates in f32");
  requireShape(boxes, {y.sizes[0], 5}, "the boxes");
  requireShape(y, {y.sizes[0], x.channels(), y.sizes[2], y.sizes[3]}, "the output");
  require(std::isfinite(desc.spatialScale) && desc.spatialScale > 0, "the scale is ",
          desc.spatialScale);
  require(desc.samples >= 0 && float(desc.samples) <= RoiAlignProblem::Axis::kMostSamples,
          "a bin cannot have ", desc.samples, " samples along an axis");
  const RoiAlignProblem problem{{y.sizes[0] * y.channels(), y.sizes[2] * y.sizes[3]},
                                desc,
                                x.type,
                                x.sizes[0],
                                x.channels(),
                                x.sizes[2],
                                x.sizes[3],
                                y.sizes[2],
                                y.sizes[3]};
  addSampling(recipe, &Backend::roiAlign, problem, operands);
}

void addRange(Recipe &recipe, const NormRangeDesc &desc, const OpOperands &operands) {
  operands.requireCounts(0, 0);
  const Operand &y = operands.outputs[0];
  requireFloat(y.tensor, "the output");
  require(y.tensor.rank == 1, "the output must be a vector, but is ", y.tensor);
  require(desc.first >= -Tensor::kMaxElements && desc.first <= Tensor::kMaxElements,
          "the first number is ", desc.first, ", which is past the limit of 2^44");
  if (y.tensor.empty())
    return;
  const Operand result = staging(recipe, y, sampledForm(recipe, y.tensor));
  recipe.add(recipe.backend.range({{1, y.tensor.elements(), 0}, result.tensor.type, desc.first}),
             {}, {result});
  deliver(recipe, result, y);
}

} // namespace normrt
