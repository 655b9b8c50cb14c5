#include "Ops/Ops.h"

namespace normrt {

void addL2Normalize(Recipe &recipe, const NormL2NormalizeDesc &desc, const OpOperands &operands) {
  operands.requireCounts(1, 2);
  const Tensor &x = operands.inputs[0].tensor, &y = operands.outputs[0].tensor;
  require(x.rank >= 2, "the input must have rank 2 or more, but is ", x);
  requireFloat(x, "the input");
  require(y.sameOffsets(x) && y.type == x.type, "the output is ", y,
          " but must have the shape, layout and type of ", x);
  requireEpsilon(desc.epsilon);
  require(desc.epsilonPlace >= NORM_EPSILON_IN_ROOT && desc.epsilonPlace <= NORM_EPSILON_AS_FLOOR,
          "unknown place of epsilon ", desc.epsilonPlace);

  L2NormalizeProblem problem{.geometry = x.geometry(),
                             .type = x.type,
                             .weightCount = 0,
                             .epsilon = desc.epsilon,
                             .epsilonPlace = desc.epsilonPlace,
                             .acrossSpatial = desc.acrossSpatial != 0};
  std::vector<Operand> inputs = operands.inputs;
  if (inputs.size() == 2) {
    const Tensor &weight = operands.inputs[1].tensor;
    requirePerChannel(weight, weight.elements() == 1 && weight.rank == 1 ? 1 : x.channels(),
                      "the weight");
    inputs[1] = converted(recipe, inputs[1], weight.withType(NORM_F32));
    problem.weightCount = weight.sizes[0];
  }
  if (!x.empty())
    recipe.add(recipe.backend.l2Normalize(problem), inputs, operands.outputs);
}

} // namespace normrt
