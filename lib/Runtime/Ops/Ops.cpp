#include "Ops/Ops.h"

#include "Descriptor.h"

namespace normrt {
namespace {

/// The operands that an op takes as slices, if the back end does.
enum class Slices : uint8_t { None, Outputs, All };

/// Any other slice passes through a dense temporary.
template <class Desc>
void dispatch(void (*add)(Recipe &, const Desc &, const OpOperands &), Recipe &recipe,
              const void *descriptor, const OpOperands &operands, Slices taken = Slices::None) {
  if (!recipe.backend.takesSlices())
    taken = Slices::None;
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
  case NORM_OP_INSTANCE_NORM:
    return dispatch(addInstanceNorm, recipe, descriptor, operands, Slices::Outputs);
  case NORM_OP_ELEMENTWISE:
    return dispatch(addElementwise, recipe, descriptor, operands, Slices::Outputs);
  case NORM_OP_CONVERT:
    return dispatch(addConvert, recipe, descriptor, operands);
  case NORM_OP_CONVOLUTION:
    return dispatch(addConvolution, recipe, descriptor, operands, Slices::All);
  case NORM_OP_CONCAT:
    return dispatch(addConcat, recipe, descriptor, operands);
  case NORM_OP_PAD:
    return dispatch(addPad, recipe, descriptor, operands);
  case NORM_OP_RESIZE:
    return dispatch(addResize, recipe, descriptor, operands, Slices::All);
  case NORM_OP_POOL:
    return dispatch(addPool, recipe, descriptor, operands, Slices::All);
  case NORM_OP_L2_NORMALIZE:
    return dispatch(addL2Normalize, recipe, descriptor, operands);
  case NORM_OP_ROI_POOL:
    return dispatch(addRoiPool, recipe, descriptor, operands);
  case NORM_OP_STATISTICS:
    return dispatch(addStatistics, recipe, descriptor, operands);
  case NORM_OP_APPLY:
    return dispatch(addApply, recipe, descriptor, operands, Slices::Outputs);
  case NORM_OP_FUSED_CONVOLUTION:
    return dispatch(addFusedConvolution, recipe, descriptor, operands, Slices::All);
  case NORM_OP_MATMUL:
    return dispatch(addMatmul, recipe, descriptor, operands);
  case NORM_OP_STRIDED_COPY:
    return dispatch(addStridedCopy, recipe, descriptor, operands);
  case NORM_OP_REDUCE:
    return dispatch(addReduce, recipe, descriptor, operands);
  case NORM_OP_SOFTMAX:
    return dispatch(addSoftmax, recipe, descriptor, operands);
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
