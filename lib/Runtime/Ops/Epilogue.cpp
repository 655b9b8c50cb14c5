#include "Ops/Ops.h"

namespace normrt {
namespace {

struct EpiloguePass {
  int32_t kind;
  std::optional<Operand> operand;
  Activation activation;
};

std::vector<EpiloguePass> listPasses(const Epilogue &epilogue) {
  const Tensor &y = epilogue.output.tensor;
  std::vector<int64_t> shape(y.rank, 1);
  shape[1] = y.channels();
  std::vector<EpiloguePass> passes;
  for (const auto &[kind, table] :
       {std::pair{NORM_MUL, epilogue.scale}, std::pair{NORM_ADD, epilogue.bias}})
    if (table) {
      shape[0] = table->tensor.elements() / y.channels();
      passes.push_back({kind, table->as(table->tensor.withShape(shape))});
    }
  // A zero filter leaves NaN in the padding lanes where the input has NaN. That harms no later
  // step, which sees NaN in that pixel anyway, but a caller is promised zeros.
  const bool clearsPadding = y.hasDirtyPadding() && !epilogue.residual;
  if (passes.empty() && (epilogue.activation.kind != NORM_IDENTITY || clearsPadding))
    passes.push_back({NORM_UNARY});
  if (!passes.empty())
    passes.back().activation = epilogue.activation;
  if (epilogue.residual)
    passes.push_back({NORM_ADD, epilogue.residual, epilogue.finalActivation});
  return passes;
}

} // namespace

void addEpilogue(Recipe &recipe, Operand sums, const Epilogue &epilogue) {
  const Operand &output = epilogue.output;
  const std::vector<EpiloguePass> passes = listPasses(epilogue);
  for (const EpiloguePass &pass : passes) {
    Operand result = sums;
    // Only the last pass rounds. A residual may also broadcast the sums.
    if (&pass != &passes.back())
      result = recipe.temporary(sums.tensor.withType(NORM_F32));
    else if (epilogue.residual || sums.tensor.sameOffsets(output.tensor.dense()))
      result = output;
    OpOperands operands{{sums}, {result}};
    if (pass.operand)
      operands.inputs.push_back(*pass.operand);
    addFunction(recipe, pass.kind, pass.activation, operands);
    sums = result;
  }
  deliver(recipe, sums, output);
  measureOutput(recipe, epilogue);
}

void measureOutput(Recipe &recipe, const Epilogue &epilogue) {
  if (const auto &next = epilogue.statistics)
    recipe.add(recipe.backend.statistics(next->problem),
               {gathered(recipe, epilogue.output), next->scale, next->bias}, {next->coefficients});
  if (epilogue.extremes)
    addExtremes(recipe, {}, {{epilogue.output}, {*epilogue.extremes}});
}

} // namespace normrt
