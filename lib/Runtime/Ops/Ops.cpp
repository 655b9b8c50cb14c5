#include "Ops/Ops.h"

#include "Core/Descriptor.h"

namespace normrt {
namespace {

/// The operands that an op takes as slices, if the back end does.
enum class Slices : uint8_t { None, Outputs, All };

template <class Desc, class... Those>
constexpr bool kIsAmong = (std::is_same_v<Desc, Those> || ...);

template <class Desc>
constexpr Slices kSlices =
    kIsAmong<Desc, NormConvolutionDesc, NormFusedConvolutionDesc, NormPoolDesc, NormResizeDesc>
        ? Slices::All
    : kIsAmong<Desc, NormApplyDesc, NormElementwiseDesc, NormFormulaDesc, NormInstanceNormDesc>
        ? Slices::Outputs
        : Slices::None;

/// Any other slice passes through a dense temporary.
template <class Desc>
void dispatch(void (*add)(Recipe &, const Desc &, const OpOperands &), Recipe &recipe,
              const void *descriptor, const OpOperands &operands) {
  const Slices taken = recipe.backend.takesSlices() ? kSlices<Desc> : Slices::None;
  if constexpr (!kIsAmong<Desc, NormConvertDesc>)
    for (const auto *list : {&operands.inputs, &operands.outputs})
      for (const Operand &operand : *list)
        require(operand.tensor.type <= NORM_I32, "only a conversion takes ", operand.tensor);
  OpOperands staged = operands;
  for (Operand &input : staged.inputs)
    if (taken != Slices::All)
      input = gathered(recipe, input);
  for (Operand &output : staged.outputs)
    if (taken == Slices::None)
      output = staging(recipe, output, output.tensor.dense());
  add(recipe, readDescriptor<Desc>(descriptor, "the descriptor"), staged);
  for (size_t index = 0; index < staged.outputs.size(); ++index)
    deliver(recipe, staged.outputs[index], operands.outputs[index]);
}

OpOperands bindOperands(const Recipe &recipe, const NormOperands &operands) {
  checkList(operands.inputs, operands.inputCount, "the list of inputs");
  checkList(operands.outputs, operands.outputCount, "the list of outputs");
  if (operands.constants)
    checkList(operands.constants, operands.inputCount, "the list of constants");
  OpOperands bound;
  for (size_t index = 0; index < operands.inputCount; ++index) {
    Tensor tensor(operands.inputs[index]);
    const void *data = operands.constants ? operands.constants[index] : nullptr;
    bound.inputs.push_back(data ? recipe.constant(tensor, data)
                                : Operand{tensor, Operand::Place::Input, index, nullptr});
  }
  for (size_t index = 0; index < operands.outputCount; ++index)
    bound.outputs.push_back(
        {Tensor(operands.outputs[index]), Operand::Place::Output, index, nullptr});
  return bound;
}

void addOp(Recipe &recipe, NormOpKind kind, const void *descriptor, const OpOperands &operands) {
  switch (kind) {
#define NORM_DISPATCH(Name, constant, code)                                                        \
  case constant:                                                                                   \
    return dispatch(add##Name, recipe, descriptor, operands);
    NORM_OPS(NORM_DISPATCH)
  default:
    fail(NORM_UNSUPPORTED, "this runtime is too old to know op ", kind);
  }
}

} // namespace

Op createOp(Backend &backend, WeightStore &weights, NormOpKind kind, const void *descriptor,
            const NormOperands &operands) {
  Recipe recipe(backend, weights);
  addOp(recipe, kind, descriptor, bindOperands(recipe, operands));
  return recipe.finish();
}

} // namespace normrt
