#include "Ops/Ops.h"

namespace normrt {

void addInstanceNorm(Recipe &recipe, const NormInstanceNormDesc &desc, const OpOperands &operands) {
  operands.requireCounts(3, 4);
  const Tensor &x = operands.inputs[0].tensor, &y = operands.outputs[0].tensor;
  const Tensor &scale = operands.inputs[1].tensor, &bias = operands.inputs[2].tensor;
  requireSpatial(x, "the input");
  requireNumeric(x, "the input");
  requireNumeric(y, "the output");
  require(y.sameOffsets(x), "the output is ", y, " but must have the shape and layout of ", x);
  requirePerChannel(scale, x.channels(), "the scale");
  requirePerChannel(bias, x.channels(), "the bias");
  requireEpsilon(desc.epsilon);
  require(desc.groups == 0 || (desc.groups > 0 && x.channels() % desc.groups == 0), desc.groups,
          " groups do not divide ", x.channels(), " channels");
  requireActivation(desc.activation);
  requireActivation(desc.finalActivation);
  bool hasResidual = operands.inputs.size() == 4;
  if (hasResidual) {
    const Tensor &residual = operands.inputs[3].tensor;
    require(residual.sameOffsets(y) && residual.sameEncoding(y), "the residual is ", residual,
            " but the output is ", y);
  } else {
    require(desc.finalActivation.kind == NORM_IDENTITY, "a final activation needs a residual");
  }
  if (x.empty())
    return;

  InstanceNormProblem problem{.geometry = x.geometry(),
                              .input = x.encoding(),
                              .output = y.encoding(),
                              .scaleType = scale.type,
                              .biasType = bias.type,
                              .channelsPerGroup = desc.groups ? x.channels() / desc.groups : 1,
                              .epsilon = desc.epsilon,
                              .activation = desc.activation,
                              .finalActivation = desc.finalActivation,
                              .hasResidual = hasResidual};
  recipe.add(recipe.backend.instanceNorm(problem), operands.inputs, operands.outputs);
}

} // namespace normrt
