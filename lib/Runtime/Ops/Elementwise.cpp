#include "Functions/Table.h"
#include "Ops/Ops.h"

namespace normrt {
namespace {

/// The loops over a buffer of `layout`'s geometry: batch, blocks, the other axes, lanes.
std::vector<int64_t> loopSizes(const Tensor &tensor) {
  Geometry geometry = tensor.geometry();
  std::vector<int64_t> sizes{geometry.batch, geometry.blocks};
  sizes.insert(sizes.end(), tensor.sizes + std::min(tensor.rank, 2), tensor.sizes + tensor.rank);
  sizes.push_back(geometry.lanes);
  return sizes;
}

/// The steps of `input` along the output's loops.
std::vector<int64_t> loopStrides(const Tensor &input, const Tensor &output) {
  bool followsOutput = input.sameOffsets(output);
  std::vector<int64_t> sizes = loopSizes(followsOutput ? output : input);
  std::vector<int64_t> strides(sizes.size());
  int64_t stride = 1;
  for (size_t loop = sizes.size(); loop-- > 0; stride *= sizes[loop])
    strides[loop] = sizes[loop] == 1 ? 0 : stride;
  int64_t lanes = output.geometry().lanes;
  if (!followsOutput && input.geometry().lanes != lanes) {
    // The input is linear, so its channel axis serves both the blocks and the lanes.
    strides.back() = strides[1];
    strides[1] *= lanes;
  }
  return strides;
}

/// Whether loopStrides() can describe `input`, without stepping past its end in padding lanes.
bool isStrided(const Tensor &input, const Tensor &output) {
  Geometry from = input.geometry(), to = output.geometry();
  if (input.sameOffsets(output) || (from.lanes == to.lanes && from.channels == to.channels))
    return true;
  return from.lanes == 1 && (from.channels == 1 || !to.isPadded());
}

ElementwiseProblem describeLoops(const std::vector<Tensor> &inputs, const Tensor &output) {
  ElementwiseProblem problem{};
  problem.outputPitch = output.pixelPitch;
  problem.inputCount = int(inputs.size());
  problem.output = output.encoding();
  problem.geometry = output.geometry();
  std::vector<std::vector<int64_t>> strides;
  for (const Tensor &input : inputs) {
    problem.inputs[strides.size()] = input.encoding();
    strides.push_back(loopStrides(input, output.dense()));
  }

  std::vector<int64_t> sizes = loopSizes(output);
  for (size_t loop = 0; loop < sizes.size(); ++loop) {
    if (sizes[loop] == 1)
      continue;
    bool merges = problem.rank > 0;
    for (size_t input = 0; merges && input < inputs.size(); ++input)
      merges = problem.strides[input][problem.rank - 1] == strides[input][loop] * sizes[loop];
    if (!merges)
      problem.sizes[problem.rank++] = 1;
    problem.sizes[problem.rank - 1] *= sizes[loop];
    for (size_t input = 0; input < inputs.size(); ++input)
      problem.strides[input][problem.rank - 1] = strides[input][loop];
  }
  if (problem.rank == 0)
    problem.sizes[problem.rank++] = 1;
  return problem;
}

/// `makeKernel` is given the inputs in forms that the loops can step through.
template <class MakeKernel>
void addPass(Recipe &recipe, const OpOperands &operands, MakeKernel makeKernel) {
  const Tensor y = operands.outputs[0].tensor.dense();
  requireNumeric(y, "the output");
  for (const Operand &input : operands.inputs) {
    const Tensor &x = input.tensor;
    requireNumeric(x, "an input");
    bool broadcasts = x.rank == y.rank;
    for (int axis = 0; broadcasts && axis < y.rank; ++axis)
      broadcasts = x.sizes[axis] == y.sizes[axis] || x.sizes[axis] == 1;
    require(broadcasts, "an input is ", x, " but the output is ", y);
  }
  if (y.empty())
    return;

  std::vector<Operand> inputs;
  std::vector<Tensor> tensors;
  for (const Operand &input : operands.inputs) {
    const Tensor &x = input.tensor;
    Tensor form = x.withLayout(x.channels() == y.channels() ? y.layout : NORM_LINEAR);
    // A full linear input could be strided too, but a transposition reads it much faster.
    bool isDirect = x.sameShape(y) ? x.sameOffsets(y) : isStrided(x, y);
    inputs.push_back(isDirect ? input : converted(recipe, input, form));
    tensors.push_back(inputs.back().tensor);
  }
  recipe.add(makeKernel(tensors, operands.outputs[0].tensor), inputs, operands.outputs);
}

} // namespace

Kernel elementwiseKernel(const Backend &backend, int32_t kind, Activation activation,
                         const std::vector<Tensor> &inputs, const Tensor &output) {
  ElementwiseProblem problem = describeLoops(inputs, output);
  problem.kind = kind;
  problem.activation = activation;
  return backend.elementwise(problem);
}

void addFunction(Recipe &recipe, int32_t kind, Activation activation, const OpOperands &operands) {
  size_t arity = kind == NORM_UNARY ? 1 : 2;
  operands.requireCounts(arity, arity);
  addPass(recipe, operands, [&](const std::vector<Tensor> &inputs, const Tensor &output) {
    return elementwiseKernel(recipe.backend, kind, activation, inputs, output);
  });
}

void addFormula(Recipe &recipe, const NormFormulaDesc &desc, const OpOperands &operands) {
  operands.requireCounts(1, NORM_MAX_FORMULA_INPUTS);
  require(desc.stepCount >= 1 && desc.stepCount <= NORM_MAX_STEPS, "a formula has 1 to ",
          int{NORM_MAX_STEPS}, " steps, not ", desc.stepCount);
  NormFormulaDesc formula = desc;
  for (uint32_t index = 0; index < desc.stepCount; ++index) {
    NormStep &step = formula.steps[index];
    if (const char *fault = normfunctions::findFault(step, int(operands.inputs.size() + index)))
      fail(NORM_INVALID_ARGUMENT, "in step ", index, ", ", fault);
    std::fill(step.operands + normfunctions::findStep(step)->operands, std::end(step.operands),
              NORM_NUMBER);
  }
  addPass(recipe, operands, [&](const std::vector<Tensor> &inputs, const Tensor &output) {
    return recipe.backend.formula({describeLoops(inputs, output), formula});
  });
}

void addElementwise(Recipe &recipe, const NormElementwiseDesc &desc, const OpOperands &operands) {
  using namespace normfunctions;
  const Activation activation = readActivation(desc.activation, desc.activationBeta);
  if (desc.kind == NORM_UNARY || findRow(kBinaries, desc.kind))
    return addFunction(recipe, desc.kind, activation, operands);

  require(findRow(kFunctions, desc.kind), "unknown elementwise op ", desc.kind);
  const Activation first = readActivation({desc.kind, desc.alpha}, desc.beta);
  if (activation.kind == NORM_IDENTITY)
    return addFunction(recipe, NORM_UNARY, first, operands);
  operands.requireCounts(1, 1);
  const Operand between = recipe.temporary(operands.outputs[0].tensor.dense().withType(NORM_F32));
  addFunction(recipe, NORM_UNARY, first, {operands.inputs, {between}});
  addFunction(recipe, NORM_UNARY, activation, {{between}, operands.outputs});
}

} // namespace normrt
