// The ops that bring a float tensor into the range of int8.
#include "Ops/Ops.h"

namespace normrt {

void addExtremes(Recipe &recipe, const NormExtremesDesc & /*desc*/, const OpOperands &operands) {
  operands.requireCounts(1, 1);
  const Operand &input = operands.inputs[0], &output = operands.outputs[0];
  const Tensor &x = input.tensor;
  requireSpatial(x, "the input");
  requireFloat(x, "the input");
  requireTable(output.tensor, {x.sizes[0], x.channels(), 2}, "the extremes");
  if (x.empty())
    return fill(recipe, output, 0);
  // Its padding lanes go into no result.
  const Operand source =
      converted(recipe, input.as(x.zeroPadded()), x.withLayout(NORM_CHANNEL_LAST_8));
  recipe.add(
      recipe.backend.extremes(
          {.geometry = source.tensor.geometry(), .input = x.encoding(), .channelsPerGroup = 1}),
      {source}, {output});
}

void addFitInt8(Recipe &recipe, const NormFitInt8Desc &desc, const OpOperands &operands) {
  require(desc.sourceCount >= 1 && desc.sourceCount <= NORM_MAX_SOURCES, "the op takes 1 to ",
          int{NORM_MAX_SOURCES}, " sources, not ", desc.sourceCount);
  size_t inputs = 2;
  for (uint32_t index = 0; index < desc.sourceCount; ++index)
    inputs += desc.hasCoefficients[index] ? 2 : 1;
  operands.requireCounts(inputs, inputs, 1 + desc.sourceCount);
  require(operands.outputs.size() == 1 + desc.sourceCount,
          "the op gives a scale, and coefficients for each source");

  const Operand *next = &operands.inputs[2];
  FitInt8Problem problem{next->tensor.sizes[0], operands.inputs[1].tensor.sizes[0],
                         int(desc.sourceCount)};
  int64_t channels = 0;
  for (uint32_t index = 0; index < desc.sourceCount; ++index) {
    const Tensor &extremes = next++->tensor;
    requireTable(extremes, {problem.batch, extremes.channels(), 2}, "a source's extremes");
    if (desc.hasCoefficients[index])
      requireCoefficients(next++->tensor, extremes);
    requireCoefficients(operands.outputs[1 + index].tensor, extremes);
    require(std::isfinite(desc.slopes[index]), "a slope is ", desc.slopes[index]);
    problem.sources[index] = {extremes.channels(), desc.hasCoefficients[index] != 0,
                              desc.slopes[index]};
    channels += extremes.channels();
  }
  requireTable(operands.inputs[0].tensor, {channels}, "the ranges");
  requireTable(operands.inputs[1].tensor, {problem.outputChannels}, "the steps");
  requireTable(operands.outputs[0].tensor, {problem.batch, problem.outputChannels}, "the scale");
  if (problem.batch > 0)
    recipe.add(recipe.backend.fitInt8(problem), operands.inputs, operands.outputs);
}

} // namespace normrt
