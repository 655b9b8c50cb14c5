#include "Ops/Ops.h"

#include "Core/Visits.h"

namespace normrt {
namespace {

Kernel convertKernel(const Backend &backend, const Tensor &from, const Tensor &to) {
  bool keepsBits = from.sameEncoding(to);
  if (from.sameOffsets(to) && !keepsBits)
    return elementwiseKernel(backend, NORM_UNARY, {}, {from}, to);
  if (from.sameOffsets(to) && !from.hasDirtyPadding())
    return backend.copy(to.bytes());
  return backend.transpose(
      {from.geometry(), to.geometry(), from.encoding(), to.encoding(), keepsBits});
}

bool hasForm(const Tensor &tensor, const Tensor &form) {
  return tensor.sameOffsets(form) && tensor.sameEncoding(form);
}

} // namespace

void addConvert(Recipe &recipe, const NormConvertDesc & /*desc*/, const OpOperands &operands) {
  operands.requireCounts(1, 1);
  const Tensor &x = operands.inputs[0].tensor, &y = operands.outputs[0].tensor;
  requireShape(y, x.shape(), "the output");
  const bool isCast = x.type != y.type && (isInteger(x.type) || isInteger(y.type));
  require(!isCast || x.isFloat() || y.isFloat(), "cannot convert ", x, " to ", y);
  if (y.empty())
    return;
  if (!isCast)
    return deliver(recipe, operands.inputs[0], operands.outputs[0]);
  auto form = [&](const Tensor &tensor) {
    return tensor.isFloat() ? sampledForm(recipe, tensor) : tensor.withLayout(NORM_LINEAR);
  };
  const Operand source = converted(recipe, operands.inputs[0], form(x));
  const Operand result = staging(recipe, operands.outputs[0], form(y));
  const CastProblem problem{{1, source.tensor.elements()}, source.tensor.type, result.tensor.type};
  recipe.add(recipe.backend.castIntegers(problem), {source}, {result});
  deliver(recipe, result, operands.outputs[0]);
}

Tensor sampledForm(const Recipe &recipe, const Tensor &tensor) {
  return {recipe.backend.samplingType(tensor.type), tensor.shape()};
}

Operand converted(Recipe &recipe, const Operand &operand, const Tensor &form) {
  if (operand.tensor.isSlice())
    return converted(recipe, gathered(recipe, operand), form);
  if (hasForm(operand.tensor, form) && !operand.tensor.hasDirtyPadding())
    return operand.as(form.zeroPadded());
  return recipe.derive(convertKernel(recipe.backend, operand.tensor, form), operand, form);
}

Operand staging(Recipe &recipe, const Operand &output, const Tensor &form) {
  return hasForm(output.tensor, form) ? output.as(form) : recipe.temporary(form);
}

void deliver(Recipe &recipe, const Operand &result, const Operand &output) {
  if (result.sharesMemoryWith(output))
    return;
  if (output.tensor.isSlice())
    scatter(recipe, converted(recipe, result, output.tensor.dense()), output);
  else
    recipe.add(convertKernel(recipe.backend, result.tensor, output.tensor), {result}, {output});
}

} // namespace normrt
