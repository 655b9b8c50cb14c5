#include "FusedConvolution.h"
#include "Ops/Ops.h"

namespace normrt {
namespace {

WindowAxis &spatialAxis(ConvolutionProblem &problem, int index) {
  return problem.axes[NORM_MAX_SPATIAL_RANK - problem.spatialRank + index];
}

int64_t outputChannels(const ConvolutionProblem &problem, const Tensor &x, const Tensor &w) {
  require(w.rank == x.rank && w.layout == NORM_LINEAR && !w.empty(), "the filter is ", w,
          " but must be linear, not empty, and of rank ", x.rank);
  require(problem.groups > 0 && w.sizes[0] % problem.groups == 0, problem.groups,
          " groups do not divide the filter ", w);
  int64_t grouped = w.sizes[1] * problem.groups;
  int64_t expected = problem.transposed ? w.sizes[0] : grouped;
  require(x.channels() == expected, "the input has ", x.channels(),
          " channels but the filter takes ", expected);
  return problem.transposed ? grouped : w.sizes[0];
}

WindowAxis readAxis(const NormConvolutionDesc &desc, int index, int64_t size, int64_t taps) {
  WindowAxis window = readWindowAxis(desc.window, index, taps);
  int64_t extra = desc.outputPadding[index];
  if (!desc.transposed) {
    require(extra == 0, "only a transposed convolution has output padding");
    window.inputSize = size;
    window.outputSize = countWindows(window, false);
    return window;
  }
  require(extra >= 0 && extra < std::max(window.stride, window.dilation), "the output padding ",
          extra, " must be less than the stride or the dilation");
  window.outputSize = size;
  window.after -= extra;
  window.inputSize = (size - 1) * window.stride + window.span() - window.before - window.after;
  require(size > 0 && window.inputSize > 0, "the input is too small: a size of ", size,
          " leaves no output");
  return window;
}

/// Whether padding `before` on both sides gives the same windows.
bool actsSymmetric(const WindowAxis &window) {
  int64_t room = window.inputSize + 2 * window.before - window.span();
  return room >= 0 && room / window.stride + 1 == window.outputSize;
}

} // namespace

ConvolutionProblem readConvolution(const NormConvolutionDesc &desc, const Tensor &x,
                                   const Tensor &filter, const Tensor &y) {
  requireSpatial(x, "the input");
  requireFloat(x, "the input");
  requireFloat(filter, "the filter");
  requireFloat(y, "the output");
  requireActivation(desc.activation);
  ConvolutionProblem problem{.transposed = desc.transposed != 0,
                             .allowTf32 = desc.allowTf32 != 0,
                             .spatialRank = x.spatialRank(),
                             .groups = desc.groups == 0 ? 1 : desc.groups};
  std::vector<int64_t> shape{x.sizes[0], outputChannels(problem, x, filter)};
  for (int index = 0; index < x.spatialRank(); ++index) {
    WindowAxis window = readAxis(desc, index, x.sizes[2 + index], filter.sizes[2 + index]);
    spatialAxis(problem, index) = window;
    shape.push_back(problem.transposed ? window.inputSize : window.outputSize);
  }
  requireShape(y, shape, "the output");
  return problem;
}

ExplicitPadding takePadding(ConvolutionProblem &problem, const Tensor &larger, bool onlyLopsided) {
  ExplicitPadding padding{std::vector<int64_t>(larger.rank), larger.shape()};
  for (int index = 0; index < problem.spatialRank; ++index) {
    WindowAxis &window = spatialAxis(problem, index);
    if (onlyLopsided && actsSymmetric(window))
      continue;
    padding.before[2 + index] = window.before;
    padding.shape[2 + index] = window.inputSize += window.before + window.after;
    window.before = window.after = 0;
  }
  return padding;
}

Operand convolved(Recipe &recipe, ConvolutionProblem problem, const Operand &input,
                  const Operand &filter, const Operand &output) {
  auto [before, shape] = takePadding(problem, (problem.transposed ? output : input).tensor, true);
  if (!problem.transposed)
    return recipe.backend.addConvolution(
        recipe, problem, zeroExtended(recipe, input, before, shape), filter, output);

  bool isUncut = shape == output.tensor.shape() && before == std::vector<int64_t>(shape.size());
  Operand whole = isUncut ? output : recipe.temporary(output.tensor.withShape(shape));
  whole = recipe.backend.addConvolution(recipe, problem, input, filter, whole);
  for (int64_t &amount : before)
    amount = -amount;
  return zeroExtended(recipe, whole, before, output.tensor.shape());
}

void finishConvolution(Recipe &recipe, const Operand &result, const std::optional<Operand> &bias,
                       NormActivation activation, const Operand &output) {
  // A zero filter leaves NaN in the padding lanes where the input has NaN. That harms no later
  // step, which sees NaN in that pixel anyway, but a caller is promised zeros.
  if (!bias && activation.kind == NORM_IDENTITY && !output.tensor.hasDirtyPadding())
    return deliver(recipe, result, output);

  Operand finished = result.tensor.sameOffsets(output.tensor.dense()) ? output : result;
  OpOperands epilogue{{result}, {finished}};
  if (bias) {
    std::vector<int64_t> shape(output.tensor.rank, 1);
    shape[1] = output.tensor.channels();
    epilogue.inputs.push_back(bias->as(bias->tensor.withShape(shape)));
  }
  addElementwise(recipe, {.kind = bias ? NORM_ADD : NORM_UNARY, .activation = activation},
                 epilogue);
  deliver(recipe, finished, output);
}

void addConvolution(Recipe &recipe, const NormConvolutionDesc &desc, const OpOperands &operands) {
  operands.requireCounts(2, 3);
  const Operand &input = operands.inputs[0], &filter = operands.inputs[1];
  const Operand &output = operands.outputs[0];
  ConvolutionProblem problem = readConvolution(desc, input.tensor, filter.tensor, output.tensor);
  std::optional<Operand> bias;
  if (operands.inputs.size() == 3) {
    bias = operands.inputs[2];
    requirePerChannel(bias->tensor, output.tensor.channels(), "the bias");
  }
  if (output.tensor.empty() || recipe.backend.addDirectConvolution(
                                   recipe, {problem, desc.activation, input, filter, bias, output}))
    return;
  // The pass for the bias and the activation writes a slice, but reads a dense tensor.
  bool hasPass = bias || desc.activation.kind != NORM_IDENTITY;
  Operand target = hasPass ? staging(recipe, output, output.tensor.dense()) : output;
  finishConvolution(recipe, convolved(recipe, problem, input, filter, target), bias,
                    desc.activation, output);
}

} // namespace normrt
