// Checks the descriptors of both convolution ops, and reads each as a Convolution.
#include "Ops/Ops.h"

#include <algorithm>

namespace normrt {
namespace {

int64_t outputChannels(const ConvolutionWindow &problem, const Tensor &x, const Tensor &w) {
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

ConvolutionWindow readWindow(const NormConvolutionDesc &desc, const Tensor &x, const Tensor &filter,
                             const Tensor &y) {
  requireSpatial(x, "the input");
  ConvolutionWindow problem{.transposed = desc.transposed != 0,
                            .allowTf32 = readAllowTf32(desc.allowTf32),
                            .spatialRank = x.spatialRank(),
                            .groups = desc.groups == 0 ? 1 : desc.groups};
  std::vector<int64_t> shape{x.sizes[0], outputChannels(problem, x, filter)};
  for (int index = 0; index < x.spatialRank(); ++index) {
    WindowAxis window = readAxis(desc, index, x.sizes[2 + index], filter.sizes[2 + index]);
    problem.spatialAxis(index) = window;
    shape.push_back(problem.transposed ? window.inputSize : window.outputSize);
  }
  requireShape(y, shape, "the output");
  return problem;
}

/// Returns whether they include those for statistics.
bool checkCounts(const NormFusedConvolutionDesc &desc, const OpOperands &operands) {
  require(desc.sourceCount >= 1 && desc.sourceCount <= NORM_MAX_SOURCES, "the op takes 1 to ",
          int{NORM_MAX_SOURCES}, " sources, not ", desc.sourceCount);
  const size_t sums = desc.sourceHasResidual ? 1 : 0;
  require(sums == 0 || (desc.sourceCount == 1 && desc.sources[0].hasCoefficients),
          "only a lone source with coefficients can have a residual");
  const size_t others = sums + (desc.hasExtremes ? 1 : 0);
  operands.requireCounts(0, SIZE_MAX, 2 + others);
  require(operands.outputs.size() > sums, "a source with a residual needs an output for the sum");
  require(operands.outputs.size() > others, "the extremes need an output");
  const bool hasStatistics = operands.outputs.size() == 2 + others;
  const bool hasScale = !operands.inputs.empty() && operands.inputs[0].tensor.type == NORM_I8;
  size_t inputs = (hasScale ? 2 : 1) + (desc.hasBias ? 1 : 0) + (desc.hasResidual ? 1 : 0) + sums +
                  (hasStatistics ? 2 : 0);
  for (uint32_t index = 0; index < desc.sourceCount; ++index)
    inputs += desc.sources[index].hasCoefficients ? 2 : 1;
  require(operands.inputs.size() == inputs, "the descriptor and the outputs call for ", inputs,
          " inputs, not ", operands.inputs.size());
  return hasStatistics;
}

ConvolutionSource::Sum readSum(const NormFusedConvolutionDesc &desc, const Tensor &x,
                               const Operand &residual, const Operand &output) {
  for (const auto &[tensor, name] : {std::pair{&residual.tensor, "the source's residual"},
                                     std::pair{&output.tensor, "the source's sum"}})
    require(tensor->sameShape(x) && tensor->type == x.type &&
                tensor->dense().sameOffsets(x.dense()),
            name, " is ", *tensor, " but must have the shape, type and layout of ", x);
  return {residual, readActivation(desc.sourceFinalActivation, desc.sourceFinalActivationBeta),
          output};
}

/// Takes the source's operands from `next` on.
ConvolutionSource readSource(const NormFusedConvolutionDesc &whole, uint32_t index,
                             const OpOperands &operands, const Operand *&next) {
  const NormSource &desc = whole.sources[index];
  ConvolutionSource source{*next++, std::nullopt,
                           readActivation(desc.activation, whole.sourceActivationBetas[index])};
  const Tensor &x = source.tensor.tensor;
  requireSpatial(x, "a source");
  const bool mayHoldCodes = operands.inputs[0].tensor.type == NORM_I8 && !desc.hasCoefficients;
  (mayHoldCodes ? requireNumeric : requireFloat)(x, "a source");
  if (whole.sourceHasResidual)
    source.sum = readSum(whole, x, *next++, operands.outputs.back());
  else
    require(whole.sourceFinalActivation.kind == NORM_IDENTITY,
            "a source's final activation needs a residual");
  if (desc.hasCoefficients) {
    source.coefficients = *next++;
    requireCoefficients(source.coefficients->tensor, x);
  } else {
    require(desc.activation.kind == NORM_IDENTITY, "a source's activation needs coefficients");
  }
  for (int axis = 0; axis < x.spatialRank(); ++axis) {
    constexpr int32_t kHighest = 1 << 18;
    int32_t factor = desc.upsampling[axis];
    require(factor >= 0 && factor <= kHighest, "the upsampling of spatial axis ", axis, " is ",
            factor, ", not in 0 to 2^18");
    source.upsampling[NORM_MAX_SPATIAL_RANK - x.spatialRank() + axis] = std::max(factor, 1);
  }
  return source;
}

void checkPadding(int32_t mode, const ConvolutionWindow &problem) {
  if (mode == NORM_PAD_CONSTANT)
    return;
  require(mode == NORM_PAD_REFLECT, "the padding must be zeros or a reflection, not mode ", mode);
  require(!problem.transposed, "a transposed convolution cannot pad by reflection");
  for (const WindowAxis &axis : problem.axes) {
    int64_t amount = std::max(axis.before, axis.after);
    require(amount < axis.inputSize, "the input is too small: a size of ", axis.inputSize,
            " cannot be reflected by ", amount);
  }
}

/// The libraries are fastest channel-last, so one such operand settles it.
NormLayout workingLayout(const std::vector<ConvolutionSource> &sources, const Tensor &output) {
  std::vector<NormLayout> layouts{output.layout};
  for (const ConvolutionSource &source : sources)
    layouts.push_back(source.tensor.tensor.layout);
  for (NormLayout layout : layouts)
    if (layout == NORM_CHANNEL_LAST || layout == NORM_CHANNEL_LAST_8)
      return layout;
  return layouts[0] == NORM_LINEAR ? NORM_LINEAR : NORM_CHANNEL_LAST_8;
}

void checkEpilogue(const Epilogue &epilogue) {
  if (epilogue.residual) {
    requireFloat(epilogue.residual->tensor, "the residual");
    requireShape(epilogue.residual->tensor, epilogue.output.tensor.shape(), "the residual");
  } else {
    require(epilogue.finalActivation.kind == NORM_IDENTITY, "a final activation needs a residual");
  }
  if (epilogue.bias)
    requirePerChannel(epilogue.bias->tensor, epilogue.output.tensor.channels(), "the bias");
}

void checkTypes(const Convolution &call) {
  const Tensor &filter = call.filter.tensor, &y = call.output().tensor;
  requireNumeric(filter, "the filter");
  (call.isInt8() && !call.epilogue.extremes ? requireNumeric : requireFloat)(y, "the output");
  if (!call.isInt8())
    return;
  require(filter.scale == 1 && filter.zeroPoint == 0,
          "an int8 filter must have the scale 1 and the zero point 0");
  const Tensor &scale = call.epilogue.scale->tensor;
  requireTable(scale, {scale.sizes[0] == 1 ? 1 : y.sizes[0], y.channels()}, "the filter's scale");
}

} // namespace

Tensor upsampledTensor(const ConvolutionSource &source) {
  const Tensor &x = source.tensor.tensor;
  std::vector<int64_t> shape = x.shape();
  for (int axis = 2; axis < x.rank; ++axis)
    shape[axis] *= source.upsampling[NORM_MAX_SPATIAL_RANK - x.rank + axis];
  return x.withShape(shape);
}

Tensor joinedTensor(const std::vector<ConvolutionSource> &sources) {
  Tensor first = upsampledTensor(sources[0]);
  int64_t channels = 0;
  for (const ConvolutionSource &source : sources) {
    Tensor next = upsampledTensor(source);
    require(next.withSize(1, 1).sameShape(first.withSize(1, 1)),
            "after upsampling the sources are ", first, " and ", next,
            ", but they may differ only in their channels");
    channels += next.channels();
  }
  return first.withSize(1, channels);
}

void addConvolution(Recipe &recipe, const NormConvolutionDesc &desc, const OpOperands &operands) {
  operands.requireCounts(2, 3);
  const Operand &input = operands.inputs[0], &filter = operands.inputs[1];
  const Tensor &y = operands.outputs[0].tensor;
  requireFloat(input.tensor, "the input");
  requireFloat(filter.tensor, "the filter");
  requireFloat(y, "the output");
  Convolution call{.sources = {{input}},
                   .filter = filter,
                   .window = readWindow(desc, input.tensor, filter.tensor, y),
                   .type = y.type,
                   .layout = y.layout,
                   .epilogue = {.activation = readActivation(desc.activation, desc.activationBeta),
                                .output = operands.outputs[0]}};
  if (operands.inputs.size() == 3)
    call.epilogue.bias = operands.inputs[2];
  checkEpilogue(call.epilogue);
  addAnyConvolution(recipe, call);
}

void addFusedConvolution(Recipe &recipe, const NormFusedConvolutionDesc &desc,
                         const OpOperands &operands) {
  const bool hasStatistics = checkCounts(desc, operands);
  const Operand *next = operands.inputs.data();
  const Operand &filter = *next++, &output = operands.outputs[0];
  Convolution call{.filter = filter,
                   .padMode = desc.padMode,
                   .type = filter.tensor.type,
                   .mayFuse = true,
                   .epilogue = {.activation = readActivation(desc.activation, desc.activationBeta),
                                .finalActivation =
                                    readActivation(desc.finalActivation, desc.finalActivationBeta),
                                .output = output}};
  if (call.isInt8())
    call.epilogue.scale = *next++;
  if (desc.hasBias)
    call.epilogue.bias = *next++;
  if (desc.hasResidual)
    call.epilogue.residual = *next++;
  for (uint32_t index = 0; index < desc.sourceCount; ++index)
    call.sources.push_back(readSource(desc, index, operands, next));
  call.mayUseF16 = call.type == NORM_F32 && readAllowTf32(desc.allowTf32) &&
                   std::ranges::all_of(call.sources, [&](const ConvolutionSource &source) {
                     return source.tensor.tensor.geometry().plane <= desc.mostPixelsInF16;
                   });
  call.window = readWindow(
      {.transposed = desc.transposed, .window = desc.window, .allowTf32 = desc.allowTf32},
      joinedTensor(call.sources), filter.tensor, output.tensor);
  if (desc.hasExtremes) {
    const Operand &extremes =
        call.epilogue.extremes.emplace(operands.outputs[hasStatistics ? 2 : 1]);
    requireTable(extremes.tensor, {output.tensor.sizes[0], output.tensor.channels(), 2},
                 "the extremes");
  }
  checkTypes(call);
  checkPadding(call.padMode, call.window);
  checkEpilogue(call.epilogue);
  if (hasStatistics) {
    const Operand &scale = next[0], &bias = next[1], &coefficients = operands.outputs[1];
    call.epilogue.statistics = {readStatistics({.epsilon = desc.epsilon, .groups = desc.groups},
                                               {{output, scale, bias}, {coefficients}}),
                                scale, bias, coefficients};
  }
  std::erase_if(call.sources,
                [](const ConvolutionSource &source) { return source.tensor.tensor.empty(); });
  call.layout = workingLayout(call.sources, output.tensor);
  addAnyConvolution(recipe, call);
}

} // namespace normrt
