// What the direct kernels can run, and how the operands come to the forms that they take.
#include "CUDA/Convolution/Direct/Kernels.h"
#include "CUDA/Convolution/Families.h"
#include "Ops/Ops.h"

#include <algorithm>

namespace normrt::cuda {
namespace {

Tensor channelLast(const Tensor &tensor, NormType type) {
  return {type, tensor.shape(), NORM_CHANNEL_LAST};
}

bool readsSlice(const Convolution &call) {
  const Tensor &x = call.sources[0].tensor.tensor;
  return isSliceLike(x, channelLast(x, call.type));
}

/// Absent if neither kernel can run it.
std::optional<DirectProblem> describeDirect(const Convolution &call) {
  const Tensor &x = call.sources[0].tensor.tensor, &y = call.output().tensor;
  const Epilogue &epilogue = call.epilogue;
  if (!call.hasPlainInput() || !epilogue.suitsKernels() || epilogue.statistics ||
      epilogue.extremes || y.type != call.type || !y.dense().sameOffsets(channelLast(y, y.type)) ||
      x.channels() % wholeVector(y.type) != 0 || y.channels() % wholeVector(y.type) != 0 ||
      (epilogue.residual && epilogue.residual->tensor.type != y.type))
    return std::nullopt;
  DirectProblem problem{.type = y.type,
                        .batch = y.sizes[0],
                        .inputChannels = x.channels(),
                        .outputChannels = y.channels(),
                        .inputPitch = readsSlice(call) ? x.pitch() : x.channels(),
                        .outputPitch = y.isSlice() ? y.pitch() : y.channels(),
                        .activation = epilogue.activation,
                        .hasBias = epilogue.bias.has_value(),
                        .hasResidual = epilogue.residual.has_value(),
                        .finalSlope = negativeSlope(epilogue.finalActivation),
                        .transposed = call.window.transposed};
  std::ranges::copy(call.window.axes, problem.axes);
  if (problem.transposed)
    for (WindowAxis &axis : problem.axes)
      std::swap(axis.inputSize, axis.outputSize);
  return problem;
}

Operand packedFilter(Recipe &recipe, const Operand &filter, NormType type) {
  const Tensor &w = filter.tensor;
  if (w.sizes[1] > 1)
    return converted(recipe, filter, w.withType(type));
  const Tensor taps = w.withShape({1, w.sizes[0], w.geometry().plane});
  return converted(recipe, filter.as(taps), channelLast(taps, type));
}

void addDirect(Recipe &recipe, const Convolution &call, Kernel kernel) {
  const Operand &x = call.sources[0].tensor;
  std::vector<Operand> inputs{
      readsSlice(call) ? x : converted(recipe, x, channelLast(x.tensor, call.type)),
      packedFilter(recipe, call.filter, call.type)};
  if (const auto &bias = call.epilogue.bias)
    inputs.push_back(converted(recipe, *bias, bias->tensor.withType(NORM_F32)));
  if (const auto &residual = call.epilogue.residual)
    inputs.push_back(converted(recipe, *residual, channelLast(residual->tensor, call.type)));
  recipe.add(std::move(kernel), inputs, {call.output()});
}

} // namespace

Offers offerDepthwise(const ConvolutionRequest &request) {
  // With larger windows in a plane the library's reuse of what it has loaded counts for more. It
  // has no such kernels for volumes.
  constexpr int64_t kMostTapsInPlane = 49, kDeepestWindow = 7;
  const Convolution &call = request.convolution;
  const std::optional<DirectProblem> problem = describeDirect(call);
  if (!problem || problem->hasResidual || call.window.groups != problem->inputChannels ||
      call.window.groups != problem->outputChannels ||
      problem->axes[1].taps * problem->axes[2].taps > kMostTapsInPlane ||
      problem->axes[0].taps > kDeepestWindow ||
      std::ranges::any_of(problem->axes, [&](const WindowAxis &axis) {
        return std::max(axis.inputSize, axis.outputSize) + axis.before + axis.after >
                   INT32_MAX / 2 ||
               (problem->transposed && axis.dilation > 1);
      }))
    return {};
  return {{"depthwise", normtarget::depthwiseMicroseconds(request.gpu, request.shape),
           [&call, problem = *problem, count = request.gpu.multiprocessors](Recipe &recipe) {
             addDirect(recipe, call, depthwiseConvolution(problem, count));
           }}};
}

Offers offerPointwise(const ConvolutionRequest &request) {
  // Past this many channels, the warps of one tile take too long.
  constexpr int64_t kMostInputs = 4096;
  const Convolution &call = request.convolution;
  const std::optional<DirectProblem> problem = describeDirect(call);
  if (!problem || problem->transposed || !request.shape.hasProducts(request.gpu) ||
      call.mayUseF16 || call.window.groups != 1 || !request.shape.isPointwise() ||
      problem->inputChannels > kMostInputs || problem->outputChannels > INT32_MAX / 2)
    return {};
  return {{"pointwise", normtarget::pointwiseMicroseconds(request.gpu, request.shape),
           [&call, problem = *problem, count = request.gpu.multiprocessors](Recipe &recipe) {
             addDirect(recipe, call, pointwiseConvolution(problem, count));
           }}};
}

} // namespace normrt::cuda
