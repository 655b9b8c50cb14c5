// Decides whether a direct kernel runs a call, and brings the operands to the forms that it takes.
#include "CUDA/CudaBackend.h"
#include "CUDA/DirectConvolution/Kernels.h"
#include "FusedConvolution.h"
#include "Ops/Ops.h"
#include "Tiling/ConvolutionShape.h"

#include <algorithm>

namespace normrt::cuda {
namespace {

Tensor channelLast(const Tensor &tensor, NormType type) {
  return {type, tensor.shape(), NORM_CHANNEL_LAST};
}

bool fitsDepthwise(const PlainConvolution &call, const DirectProblem &problem) {
  // With larger windows the library's reuse of what it has loaded counts for more.
  constexpr int64_t kMostTaps = 49;
  return call.problem.groups == problem.inputChannels &&
         call.problem.groups == problem.outputChannels &&
         call.filter.tensor.geometry().plane <= kMostTaps &&
         std::ranges::all_of(problem.axes, [](const WindowAxis &axis) {
           return axis.inputSize + axis.before + axis.after <= INT32_MAX;
         });
}

bool fitsPointwise(const PlainConvolution &call, const DirectProblem &problem) {
  // Past this many channels, the warps of one tile take too long.
  constexpr int64_t kMostInputs = 4096;
  return call.problem.groups == 1 && problem.type != NORM_F32 &&
         problem.inputChannels <= kMostInputs && problem.outputChannels <= INT32_MAX / 2 &&
         std::ranges::all_of(problem.axes, [](const WindowAxis &axis) {
           return axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
         });
}

/// Of a pointwise convolution by the library, and the pass that follows it.
double composedMicroseconds(const PlainConvolution &call, const DirectProblem &problem) {
  const auto result = double(call.output.tensor.bytes());
  const double time = normtiling::libraryMicroseconds(
      {.batch = problem.outputPixels(),
       .sources = {{problem.inputChannels, false}},
       .outputChannels = problem.outputChannels,
       .bytesMoved = double(call.input.tensor.bytes() + call.filter.tensor.bytes()) + result});
  const bool hasPass = call.bias || call.activation.kind != NORM_IDENTITY;
  return time + (hasPass ? normtiling::streamingMicroseconds(2 * result) : 0);
}

Operand packedFilter(Recipe &recipe, const Operand &filter, NormType type) {
  const Tensor &w = filter.tensor;
  if (w.sizes[1] > 1)
    return converted(recipe, filter, w.withType(type));
  const Tensor taps = w.withShape({1, w.sizes[0], w.geometry().plane});
  return converted(recipe, filter.as(taps), channelLast(taps, type));
}

} // namespace

bool CudaBackend::addDirectConvolution(Recipe &recipe, const PlainConvolution &call) {
  const Tensor &x = call.input.tensor, &y = call.output.tensor;
  const Tensor source = channelLast(x, y.type), result = channelLast(y, y.type);
  if (!option(kConvolutionOption).empty() || call.problem.transposed ||
      !y.dense().sameOffsets(result) || x.channels() % wholeVector(y.type) != 0 ||
      y.channels() % wholeVector(y.type) != 0)
    return false;

  const bool readsSlice = isSliceLike(x, source);
  DirectProblem problem{.type = y.type,
                        .batch = y.sizes[0],
                        .inputChannels = x.channels(),
                        .outputChannels = y.channels(),
                        .inputPitch = readsSlice ? x.pitch() : x.channels(),
                        .outputPitch = y.isSlice() ? y.pitch() : y.channels(),
                        .activation = call.activation,
                        .hasBias = call.bias.has_value()};
  std::ranges::copy(call.problem.axes, problem.axes);
  const bool isDepthwise = fitsDepthwise(call, problem);
  if (!isDepthwise && !(fitsPointwise(call, problem) && productType(y.type) == y.type &&
                        pointwiseMicroseconds(problem) < composedMicroseconds(call, problem)))
    return false;

  std::vector<Operand> inputs{readsSlice ? call.input : converted(recipe, call.input, source),
                              packedFilter(recipe, call.filter, y.type)};
  if (call.bias)
    inputs.push_back(converted(recipe, *call.bias, call.bias->tensor.withType(NORM_F32)));
  recipe.add(isDepthwise ? depthwiseConvolution(problem)
                         : pointwiseConvolution(problem, hardware.multiprocessors),
             inputs, {call.output});
  return true;
}

} // namespace normrt::cuda
