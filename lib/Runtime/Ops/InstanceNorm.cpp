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
  problem.activation = readActivation(desc.activation, desc.activationBeta);
  problem.finalActivation = readActivation(desc.finalActivation, desc.finalActivationBeta);
  problem.hasResidual = residualIndex < operands.inputs.size();
  std::vector<int64_t> shape = x.shape();
  if (problem.hasResidual) {
    const Tensor &residual = operands.inputs[residualIndex].tensor;
    bool fits = residual.rank == x.rank && residual.sameEncoding(y);
    for (int axis = 0; fits && axis < x.rank; ++axis) {
      shape[axis] = shape[axis] == 1 ? residual.sizes[axis] : shape[axis];
      fits = residual.sizes[axis] == shape[axis] || residual.sizes[axis] == 1;
    }
    require(fits && residual.sameOffsets(residual.withLayout(y.layout)), "the residual is ",
            residual, " but the input is ", x, " and the output is ", y);
  } else {
    require(desc.finalActivation.kind == NORM_IDENTITY, "a final activation needs a residual");
  }
  require(y.sameOffsets(x.withShape(shape)), "the output is ", y,
          " but must have the shape and layout of ", x.withShape(shape));
  problem.output = y.encoding();
}

using NormKernel = Kernel (Backend::*)(const InstanceNormProblem &) const;

/// The kernels write a slice if no vector of the input straddles two pixels.
void addKernel(Recipe &recipe, NormKernel kernel, InstanceNormProblem problem,
               const OpOperands &operands) {
  const Operand &output = operands.outputs[0];
  const int64_t lanes = problem.geometry.lanes;
  bool isDirect = lanes == output.tensor.channels() &&
                  lanes * elementBytes(problem.input.type) % NORM_ALIGNMENT == 0;
  Operand result = isDirect ? output : staging(recipe, output, output.tensor.dense());
  problem.outputPitch = result.tensor.pixelPitch;
  recipe.add((recipe.backend.*kernel)(problem), operands.inputs, {result});
  deliver(recipe, result, output);
}

/// The kernels do not broadcast, so such a residual is added by itself, to the norm in f32.
void addSteps(Recipe &recipe, NormKernel kernel, InstanceNormProblem problem,
              const OpOperands &operands) {
  const Operand &x = operands.inputs[0], &residual = operands.inputs.back();
  if (operands.outputs[0].tensor.empty())
    return;
  if (!problem.hasResidual || residual.tensor.sameShape(x.tensor))
    return addKernel(recipe, kernel, problem, operands);
  const Epilogue sum{.residual = residual,
                     .finalActivation = problem.finalActivation,
                     .output = operands.outputs[0]};
  const Operand normalized = recipe.temporary(x.tensor.withType(NORM_F32));
  problem.hasResidual = false;
  problem.finalActivation = {};
  problem.output = normalized.tensor.encoding();
  addKernel(recipe, kernel, problem,
            {{operands.inputs.begin(), operands.inputs.end() - 1}, {normalized}});
  addEpilogue(recipe, normalized, sum);
}

} // namespace

void requireCoefficients(const Tensor &coefficients, const Tensor &x) {
  requireTable(coefficients, {x.sizes[0], x.channels(), kCoefficientsPerChannel},
               "the coefficients");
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
  readApplyHalf(problem,
                {.activation = desc.activation,
                 .finalActivation = desc.finalActivation,
                 .activationBeta = desc.activationBeta,
                 .finalActivationBeta = desc.finalActivationBeta},
                operands, 3);
  addSteps(recipe, &Backend::instanceNorm, problem, operands);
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
  addSteps(recipe, &Backend::apply, problem, operands);
}

} // namespace normrt
