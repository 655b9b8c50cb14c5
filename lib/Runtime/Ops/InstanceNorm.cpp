// Instance norm, whole and in its two halves.
#include "Ops/Ops.h"

namespace normrt {
namespace {

constexpr int64_t kCoefficientsPerChannel = 3;

InstanceNormProblem readInput(const Tensor &x) {
  requireSpatial(x, "the input");
  requireNumeric(x, "the input");
  return {.geometry = x.geometry(),
          .input = x.encoding(),
          .output = x.encoding(),
          .channelsPerGroup = 1};
}

void readStatisticsHalf(InstanceNormProblem &problem, const NormStatisticsDesc &desc,
                        const Tensor &scale, const Tensor &bias) {
  int64_t channels = problem.geometry.channels;
  requirePerChannel(scale, channels, "the scale");
  requirePerChannel(bias, channels, "the bias");
  requireEpsilon(desc.epsilon);
  require(desc.groups == 0 || (desc.groups > 0 && channels % desc.groups == 0), desc.groups,
          " groups do not divide ", channels, " channels");
  problem.scaleType = scale.type;
  problem.biasType = bias.type;
  problem.channelsPerGroup = desc.groups ? channels / desc.groups : 1;
  problem.epsilon = desc.epsilon;
}

void readApplyHalf(InstanceNormProblem &problem, const NormApplyDesc &desc,
                   const OpOperands &operands, size_t residualIndex) {
  const Tensor &x = operands.inputs[0].tensor, y = operands.outputs[0].tensor.dense();
  requireNumeric(y, "the output");
  require(y.sameOffsets(x), "the output is ", y, " but must have the shape and layout of ", x);
  requireActivation(desc.activation);
  requireActivation(desc.finalActivation);
  problem.hasResidual = residualIndex < operands.inputs.size();
  if (problem.hasResidual) {
    const Tensor &residual = operands.inputs[residualIndex].tensor;
    require(residual.sameOffsets(y) && residual.sameEncoding(y), "the residual is ", residual,
            " but the output is ", y,
            "; a residual is never broadcast, so a model must declare its sizes of 1 as static");
  } else {
    require(desc.finalActivation.kind == NORM_IDENTITY, "a final activation needs a residual");
  }
  problem.output = y.encoding();
  problem.activation = desc.activation;
  problem.finalActivation = desc.finalActivation;
}

/// The kernels write a slice if no vector of the input straddles two pixels.
void addKernel(Recipe &recipe, Kernel (Backend::*kernel)(const InstanceNormProblem &) const,
               InstanceNormProblem problem, const OpOperands &operands) {
  const Operand &output = operands.outputs[0];
  const int64_t lanes = problem.geometry.lanes;
  bool isDirect = lanes == output.tensor.channels() &&
                  lanes * elementBytes(problem.input.type) % NORM_ALIGNMENT == 0;
  Operand result = isDirect ? output : staging(recipe, output, output.tensor.dense());
  problem.outputPitch = result.tensor.pixelPitch;
  recipe.add((recipe.backend.*kernel)(problem), operands.inputs, {result});
  deliver(recipe, result, output);
}

} // namespace

void requireCoefficients(const Tensor &coefficients, const Tensor &x) {
  Tensor expected(NORM_F32, {x.sizes[0], x.channels(), kCoefficientsPerChannel});
  require(coefficients.sameOffsets(expected) && coefficients.sameEncoding(expected),
          "the coefficients of ", x, " must be ", expected, ", but are ", coefficients);
}

InstanceNormProblem readStatistics(const NormStatisticsDesc &desc, const OpOperands &operands) {
  operands.requireCounts(3, 3);
  const Tensor &x = operands.inputs[0].tensor;
  requireFloat(x, "the input");
  InstanceNormProblem problem = readInput(x);
  readStatisticsHalf(problem, desc, operands.inputs[1].tensor, operands.inputs[2].tensor);
  requireCoefficients(operands.outputs[0].tensor, x);
  return problem;
}

void addInstanceNorm(Recipe &recipe, const NormInstanceNormDesc &desc, const OpOperands &operands) {
  operands.requireCounts(3, 4);
  const Tensor &x = operands.inputs[0].tensor;
  InstanceNormProblem problem = readInput(x);
  readStatisticsHalf(problem, {.epsilon = desc.epsilon, .groups = desc.groups},
                     operands.inputs[1].tensor, operands.inputs[2].tensor);
  readApplyHalf(problem, {.activation = desc.activation, .finalActivation = desc.finalActivation},
                operands, 3);
  if (!x.empty())
    addKernel(recipe, &Backend::instanceNorm, problem, operands);
}

void addStatistics(Recipe &recipe, const NormStatisticsDesc &desc, const OpOperands &operands) {
  InstanceNormProblem problem = readStatistics(desc, operands);
  const Operand &x = operands.inputs[0], &coefficients = operands.outputs[0];
  if (!x.tensor.empty())
    return recipe.add(recipe.backend.statistics(problem), operands.inputs, operands.outputs);
  // Channels without pixels get zeros, so that the output is always written.
  fill(recipe, coefficients, 0);
}

void addApply(Recipe &recipe, const NormApplyDesc &desc, const OpOperands &operands) {
  operands.requireCounts(2, 3);
  const Tensor &x = operands.inputs[0].tensor;
  requireFloat(x, "the input");
  InstanceNormProblem problem = readInput(x);
  requireCoefficients(operands.inputs[1].tensor, x);
  readApplyHalf(problem, desc, operands, 2);
  if (!x.empty())
    addKernel(recipe, &Backend::apply, problem, operands);
}

} // namespace normrt
