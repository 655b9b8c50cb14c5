// Reduce and softmax: the ops that combine all the elements along some axes.
#include "Ops/Ops.h"

#include <algorithm>

namespace normrt {
namespace {

constexpr uint32_t kChannelAxis = 1U << 1;

/// Neighbouring loops over a buffer that are all combined along, or all not.
struct Stretch {
  int64_t size;
  bool isCombined;
};

/// Outermost first. Without anything to combine, one of size 1 stands for that.
std::vector<Stretch> findStretches(const Tensor &x, uint32_t axes) {
  std::vector<Stretch> stretches;
  auto add = [&](int64_t size, int axis) {
    const bool isCombined = (axes >> axis & 1) != 0;
    if (size == 1)
      return;
    if (stretches.empty() || stretches.back().isCombined != isCombined)
      stretches.push_back({1, isCombined});
    stretches.back().size *= size;
  };
  const Geometry geometry = x.geometry();
  add(geometry.batch, 0);
  add(geometry.blocks, 1);
  for (int axis = 2; axis < x.rank; ++axis)
    add(x.sizes[axis], axis);
  add(geometry.lanes, 1);
  if (std::ranges::none_of(stretches, &Stretch::isCombined))
    stretches.insert(stretches.begin(), {1, true});
  return stretches;
}

/// The problem of the longest combined stretch, which is then marked as done.
AxisProblem takeLongest(std::vector<Stretch> &stretches) {
  auto longest = std::ranges::max_element(
      stretches, {}, [](const Stretch &stretch) { return stretch.isCombined ? stretch.size : 0; });
  AxisProblem problem{.outer = 1, .length = longest->size, .inner = 1};
  for (auto other = stretches.begin(); other != stretches.end(); ++other)
    if (other != longest)
      (other < longest ? problem.outer : problem.inner) *= other->size;
  *longest = {1, false};
  return problem;
}

/// A layout in which the channels are one loop without padding. That is x's own, if possible.
NormLayout withPlainChannels(const Tensor &x) {
  return x.geometry().lanes > 1 && x.geometry().lanes == x.channels() ? NORM_CHANNEL_LAST
                                                                      : NORM_LINEAR;
}

Tensor workingForm(const Recipe &recipe, const Tensor &tensor, NormLayout layout) {
  return tensor.withLayout(layout).withType(recipe.backend.samplingType(tensor.type));
}

void checkFloats(const OpOperands &operands) {
  operands.requireCounts(1, 1);
  requireFloat(operands.inputs[0].tensor, "the input");
  requireFloat(operands.outputs[0].tensor, "the output");
}

} // namespace

void addReduce(Recipe &recipe, const NormReduceDesc &desc, const OpOperands &operands) {
  checkFloats(operands);
  const Operand &input = operands.inputs[0], &output = operands.outputs[0];
  const Tensor &x = input.tensor, &y = output.tensor;
  require(desc.kind >= NORM_REDUCE_SUM && desc.kind <= NORM_REDUCE_MAX, "unknown reduction ",
          desc.kind);
  require(desc.axes >> x.rank == 0, "the mask of axes ", desc.axes, " names one that ", x,
          " does not have");
  std::vector<int64_t> shape = x.shape();
  for (int axis = 0; axis < x.rank; ++axis)
    shape[axis] = (desc.axes >> axis & 1) != 0 ? 1 : shape[axis];
  requireShape(y, shape, "the output");
  if (y.empty())
    return;
  if (x.empty())
    return fill(recipe, output, desc.kind == NORM_REDUCE_MAX ? -INFINITY : 0);

  // Padding lanes that are zero stay so, whatever the kind.
  const NormLayout layout = (desc.axes & kChannelAxis) != 0 ? withPlainChannels(x) : x.layout;
  Operand source = converted(recipe, input, workingForm(recipe, x, layout));
  // Every kind can be applied to its own results, so axes that lie apart take a pass each.
  std::vector<Stretch> stretches = findStretches(source.tensor, desc.axes);
  for (bool isLast = false; !isLast;) {
    ReduceProblem problem{takeLongest(stretches), desc.kind};
    isLast = std::ranges::none_of(stretches, &Stretch::isCombined);
    const Operand result = isLast ? staging(recipe, output, workingForm(recipe, y, layout))
                                  : recipe.temporary({NORM_F32, {problem.outer, problem.inner}});
    problem.input = source.tensor.type;
    problem.output = result.tensor.type;
    recipe.add(recipe.backend.reduce(problem), {source}, {result});
    source = result;
  }
  deliver(recipe, source, output);
}

void addSoftmax(Recipe &recipe, const NormSoftmaxDesc &desc, const OpOperands &operands) {
  checkFloats(operands);
  const Operand &input = operands.inputs[0], &output = operands.outputs[0];
  const Tensor &x = input.tensor, &y = output.tensor;
  require(desc.axis >= 0 && desc.axis < x.rank, "there is no axis ", desc.axis, " in ", x);
  requireShape(y, x.shape(), "the output");
  if (y.empty())
    return;

  const NormLayout layout =
      desc.axis == 1 || x.geometry().isPadded() ? withPlainChannels(x) : x.layout;
  const Operand source = converted(recipe, input, workingForm(recipe, x, layout));
  const Operand result = staging(recipe, output, workingForm(recipe, y, layout));
  std::vector<Stretch> stretches = findStretches(source.tensor, 1U << desc.axis);
  AxisProblem problem = takeLongest(stretches);
  problem.input = source.tensor.type;
  problem.output = result.tensor.type;
  recipe.add(recipe.backend.softmax(problem), {source}, {result});
  deliver(recipe, result, output);
}

} // namespace normrt
