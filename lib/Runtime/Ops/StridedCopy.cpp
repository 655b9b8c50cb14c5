#include "Ops/Ops.h"

#include <algorithm>
#include <numeric>

namespace normrt {
namespace {

int64_t stepOf(const NormStridedCopyDesc &desc, int axis) {
  return desc.steps[axis] == 0 ? 1 : desc.steps[axis];
}

bool repeats(const NormStridedCopyDesc &desc, int axis, int64_t from, int64_t to) {
  return desc.starts[axis] == 0 && stepOf(desc, axis) == 1 && from > 0 && to > from &&
         to % from == 0;
}

void checkAxes(const NormStridedCopyDesc &desc, const Tensor &x, const Tensor &y) {
  require(y.rank == x.rank, "the output is ", y, " but must have the rank of ", x);
  for (int axis = 0; axis < x.rank; ++axis)
    require(std::count(desc.axes, desc.axes + x.rank, axis) == 1,
            "the axes must be a permutation, with axis ", axis, " once");
  for (int axis = 0; axis < y.rank; ++axis) {
    const int64_t from = x.sizes[desc.axes[axis]], to = y.sizes[axis];
    const int64_t start = desc.starts[axis], step = stepOf(desc, axis);
    // Dividing, because the product of a size and a step may overflow.
    const bool isInside = start >= 0 && start < from &&
                          to - 1 <= (step > 0 ? (from - 1 - start) / step : -(start / step));
    require(to == 0 || isInside || repeats(desc, axis, from, to), "cannot take ", to,
            " elements from ", start, " in steps of ", step, " along axis ", desc.axes[axis],
            " of ", x);
  }
}

/// Of a tensor that is linear, or has one block.
std::vector<int64_t> axisStrides(const Tensor &x) {
  const Geometry geometry = x.geometry();
  std::vector<int64_t> strides{geometry.blocks * geometry.slabSize(),
                               geometry.lanes == 1 ? geometry.plane : 1};
  strides.resize(x.rank);
  int64_t stride = geometry.lanes;
  for (int axis = x.rank - 1; axis > 1; stride *= x.sizes[axis--])
    strides[axis] = stride;
  return strides;
}

void addLoop(StridedCopyProblem &problem, int64_t size, int64_t stride) {
  if (size == 1)
    return;
  if (problem.rank == 0 || problem.strides[problem.rank - 1] != size * stride)
    problem.sizes[problem.rank++] = 1;
  problem.sizes[problem.rank - 1] *= size;
  problem.strides[problem.rank - 1] = stride;
}

StridedCopyProblem describeLoops(const NormStridedCopyDesc &desc, const Tensor &x,
                                 const Tensor &y) {
  StridedCopyProblem problem{.elementBytes = elementBytes(x.type)};
  const std::vector<int64_t> strides = axisStrides(x);
  for (int axis = 0; axis < y.rank; ++axis) {
    const int64_t from = x.sizes[desc.axes[axis]], stride = strides[desc.axes[axis]];
    const int64_t to = y.sizes[axis];
    problem.start += desc.starts[axis] * stride;
    if (repeats(desc, axis, from, to)) {
      addLoop(problem, to / from, 0);
      addLoop(problem, from, stride);
    } else if (to > 1) {
      addLoop(problem, to, stepOf(desc, axis) * stride);
    }
  }
  if (problem.rank == 0)
    problem.sizes[problem.rank++] = 1;
  return problem;
}

/// Transposing a batch of matrices is a change from linear layout to channel-last.
std::optional<TransposeProblem> asChangeOfLayout(const StridedCopyProblem &problem,
                                                 const Encoding &encoding) {
  if (problem.start != 0 || problem.rank < 2 || problem.rank > 3)
    return std::nullopt;
  const int last = problem.rank - 1;
  const int64_t plane = problem.sizes[last - 1], channels = problem.sizes[last];
  if (problem.strides[last - 1] != 1 || problem.strides[last] != plane ||
      (problem.rank == 3 && problem.strides[0] != plane * channels))
    return std::nullopt;
  const Tensor x(NORM_F32, {problem.rank == 3 ? problem.sizes[0] : 1, channels, plane});
  return {{x.geometry(), x.withLayout(NORM_CHANNEL_LAST).geometry(), encoding, encoding, true}};
}

Kernel copyKernel(const Backend &backend, const NormStridedCopyDesc &desc, const Tensor &x,
                  const Tensor &y) {
  const StridedCopyProblem problem = describeLoops(desc, x, y);
  const std::optional<TransposeProblem> change = asChangeOfLayout(problem, x.encoding());
  return change ? backend.transpose(*change) : backend.stridedCopy(problem);
}

} // namespace

Operand expanded(Recipe &recipe, const Operand &operand, const std::vector<int64_t> &shape) {
  NormStridedCopyDesc desc{};
  std::iota(desc.axes, desc.axes + NORM_MAX_RANK, 0);
  const Tensor &x = operand.tensor, y = x.withShape(shape);
  return recipe.derive(copyKernel(recipe.backend, desc, x, y), operand, y, join(x));
}

void addStridedCopy(Recipe &recipe, const NormStridedCopyDesc &desc, const OpOperands &operands) {
  operands.requireCounts(1, 1);
  const Operand &input = operands.inputs[0], &output = operands.outputs[0];
  const Tensor &x = input.tensor, &y = output.tensor;
  require((x.type == NORM_I32) == (y.type == NORM_I32), "cannot convert ", x, " to ", y);
  checkAxes(desc, x, y);
  if (y.empty())
    return;
  const Operand source =
      x.geometry().blocks == 1 ? input : converted(recipe, input, x.withLayout(NORM_LINEAR));
  const Operand result = staging(recipe, output, x.withLayout(NORM_LINEAR).withShape(y.shape()));
  recipe.add(copyKernel(recipe.backend, desc, source.tensor, result.tensor), {source}, {result});
  deliver(recipe, result, output);
}

} // namespace normrt
