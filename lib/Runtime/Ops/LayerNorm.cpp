#include "Ops/Ops.h"

namespace normrt {

void addLayerNorm(Recipe &recipe, const NormLayerNormDesc &desc, const OpOperands &operands) {
  operands.requireCounts(3, 3);
  const Operand &x = operands.inputs[0], &y = operands.outputs[0];
  requireFloat(x.tensor, "the input");
  requireFloat(y.tensor, "the output");
  require(x.tensor.rank >= 2, "the input must have rank 2 or more, but is ", x.tensor);
  requireShape(y.tensor, x.tensor.shape(), "the output");
  const Geometry geometry = x.tensor.geometry();
  requirePerChannel(operands.inputs[1].tensor, geometry.channels, "the scale");
  requirePerChannel(operands.inputs[2].tensor, geometry.channels, "the bias");
  requireEpsilon(desc.epsilon);
  if (y.tensor.empty())
    return;

  // With one spatial axis, a tensor of any rank can be channel-last.
  const std::vector<int64_t> shape{geometry.batch, geometry.channels, geometry.plane};
  const Operand input = x.as(x.tensor.withShape(shape)), output = y.as(y.tensor.withShape(shape));
  const NormType type = x.tensor.type == y.tensor.type ? x.tensor.type : NORM_F32;
  const Tensor rows(recipe.backend.samplingType(type), shape, NORM_CHANNEL_LAST);
  const Tensor parameter(NORM_F32, {geometry.channels});
  const Operand result = staging(recipe, output, rows);
  recipe.add(recipe.backend.layerNorm(
                 {rows.type, geometry.batch * geometry.plane, geometry.channels, desc.epsilon}),
             {converted(recipe, input, rows), converted(recipe, operands.inputs[1], parameter),
              converted(recipe, operands.inputs[2], parameter)},
             {result});
  deliver(recipe, result, output);
}

} // namespace normrt
