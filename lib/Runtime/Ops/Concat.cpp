#include "Ops/Ops.h"

#include <algorithm>

namespace normrt {
namespace {

/// Blocked inputs can be joined as they are unless a block would straddle two of them.
NormLayout workingLayout(int axis, const OpOperands &operands) {
  const Tensor &y = operands.outputs[0].tensor;
  bool isBlocked = y.layout == NORM_BLOCKED_4 || y.layout == NORM_BLOCKED_32;
  bool straddles = std::any_of(operands.inputs.begin(), operands.inputs.end() - 1, [&](auto &x) {
    return x.tensor.channels() % y.geometry().lanes != 0;
  });
  return axis == 1 && isBlocked && straddles ? NORM_CHANNEL_LAST : y.layout;
}

} // namespace

void checkConcat(const NormConcatDesc &desc, const OpOperands &operands) {
  const int axis = desc.axis;
  operands.requireCounts(1, SIZE_MAX);
  const Tensor &y = operands.outputs[0].tensor;
  requireFloat(y, "the output");
  require(axis >= 0 && axis < y.rank, "axis ", axis, " is not one of ", y);
  int64_t total = 0;
  for (const Operand &input : operands.inputs) {
    const Tensor &x = input.tensor;
    requireFloat(x, "an input");
    require(x.rank == y.rank && x.withSize(axis, 1).sameShape(y.withSize(axis, 1)), "an input is ",
            x, " but the output is ", y, ": they may differ only along axis ", axis);
    total += x.sizes[axis];
  }
  require(total == y.sizes[axis], "the inputs add up to ", total, " along axis ", axis,
          " but the output is ", y);
}

void addConcat(Recipe &recipe, const NormConcatDesc &desc, const OpOperands &operands) {
  checkConcat(desc, operands);
  if (operands.outputs[0].tensor.empty())
    return;

  NormLayout layout = workingLayout(desc.axis, operands);
  Tensor y = operands.outputs[0].tensor.withLayout(layout);
  Geometry geometry = y.geometry();
  bool joinsLanes =
      desc.axis == 1 && (layout == NORM_CHANNEL_LAST || layout == NORM_CHANNEL_LAST_8);
  int64_t rows = joinsLanes ? geometry.batch * geometry.plane : 1;
  for (int axis = 0; !joinsLanes && axis < desc.axis; ++axis)
    rows *= axis == 1 ? geometry.blocks : y.sizes[axis];

  ConcatProblem problem{rows, int64_t(y.bytes()) / rows, {}};
  std::vector<Operand> inputs;
  for (const Operand &input : operands.inputs) {
    if (input.tensor.empty())
      continue;
    Tensor x = y.withSize(desc.axis, input.tensor.sizes[desc.axis]);
    // Joining lanes never reads an input's padding.
    inputs.push_back(
        converted(recipe, joinsLanes ? input.as(input.tensor.zeroPadded()) : input, x));
    int64_t pitch = int64_t(x.bytes()) / rows;
    problem.segments.push_back({joinsLanes ? x.channels() * elementBytes(x.type) : pitch, pitch});
  }
  Operand result = staging(recipe, operands.outputs[0], y);
  recipe.add(recipe.backend.concat(problem), inputs, {result});
  deliver(recipe, result, operands.outputs[0]);
}

} // namespace normrt
