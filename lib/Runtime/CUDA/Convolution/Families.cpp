#include "CUDA/Convolution/Families.h"

#include "CUDA/Convolution/Contest.h"
#include "Core/Error.h"

#include <algorithm>

namespace normrt::cuda {
namespace {

/// Only the fused kernel's estimate is fitted, so families are not compared with each other. The
/// simpler kernel comes first.
constexpr std::array kFamilies{offerDepthwise, offerPointwise, offerFused};

normtarget::ConvolutionShape::Tensor shapeOf(const Tensor &tensor, bool isLinear) {
  return {tensor.channels(), double(tensor.sizes[0] * tensor.geometry().plane),
          isLinear ? int(elementBytes(tensor.type)) : 0};
}

/// Otherwise a kernel of its own applies the source's norm first.
bool isNormalizedOnLoad(const ConvolutionSource &source, NormType type) {
  const Tensor &x = source.tensor.tensor;
  return source.coefficients && x.type == type && isLeaky(source.activation) &&
         normtarget::canLoaderNormalize(x.channels(), int(elementBytes(type)),
                                        negativeSlope(source.activation));
}

} // namespace

ConvolutionRequest::ConvolutionRequest(const Convolution &convolution, const normtarget::Gpu &gpu)
    : convolution(convolution), gpu(gpu) {
  const ConvolutionWindow &window = convolution.window;
  const Tensor &y = convolution.output().tensor;
  shape = {.batch = y.sizes[0],
           .output = shapeOf(y, y.layout == NORM_LINEAR && y.geometry().plane > 1),
           .groups = window.groups,
           .elementBytes = int(elementBytes(convolution.type)),
           .transposed = window.transposed,
           .reflects = convolution.padMode == NORM_PAD_REFLECT,
           .hasEpilogue = convolution.epilogue.changesSums(),
           .sumsStatistics = convolution.epilogue.statistics && !window.transposed};
  for (int index = 0; index < NORM_MAX_SPATIAL_RANK; ++index) {
    const WindowAxis &axis = window.axes[index];
    shape.axes[index] = {axis.outputSize, axis.taps, axis.stride, axis.dilation};
    shape.isPadded |= axis.before != 0 || axis.after != 0;
  }
  for (const ConvolutionSource &source : convolution.sources)
    shape.sources.push_back(
        {shapeOf(source.tensor.tensor, false), isNormalizedOnLoad(source, convolution.type),
         double(source.upsampling[0] * source.upsampling[1] * source.upsampling[2])});
  // Any other linear source is converted first, whatever then runs.
  if (const Tensor &x = convolution.sources[0].tensor.tensor;
      shape.isNarrow() && x.layout == NORM_LINEAR)
    shape.sources[0].linearBytes = int(elementBytes(x.type));
}

std::optional<ConvolutionOffer> chooseOffer(const Convolution &convolution,
                                            const normtarget::Gpu &gpu, const std::string &forced) {
  if (forced == kComposed)
    return std::nullopt;
  const ConvolutionRequest request(convolution, gpu);
  const double composed = normtarget::composedMicroseconds(gpu, request.shape);
  for (auto *family : kFamilies)
    for (const ConvolutionOffer &offer : family(request))
      if (forced.empty() ? offer.microseconds < composed
                         : offer.name == forced || offer.name.starts_with(forced + ','))
        return offer;
  if (!forced.empty() && convolution.mayFuse)
    fail(NORM_UNSUPPORTED, kConvolutionOption, " asks for '", forced,
         "', which cannot run this convolution");
  return std::nullopt;
}

Standings listEntrants(const Convolution &convolution, const normtarget::Gpu &gpu) {
  const ConvolutionRequest request(convolution, gpu);
  const Offers tilings = offerFused(request);
  if (tilings.empty())
    return {};
  if (const auto chosen = chooseOffer(convolution, gpu, "");
      chosen && chosen->name != tilings[0].name)
    return {};
  constexpr size_t kMostTilings = 3;
  constexpr double kWorstError = 1.5;
  Standings entrants{{kComposed, normtarget::composedMicroseconds(gpu, request.shape)}};
  for (const ConvolutionOffer &tiling : tilings)
    if (entrants.size() <= kMostTilings &&
        tiling.microseconds <= kWorstError * tilings[0].microseconds)
      entrants.push_back({tiling.name, tiling.microseconds});
  std::ranges::stable_sort(entrants, {}, &Standing::microseconds);
  return entrants;
}

std::optional<ConvolutionOffer> CudaBackend::chooseKernel(Recipe &recipe,
                                                          const Convolution &convolution) {
  if (const std::string forced = option(kConvolutionOption);
      !forced.empty() || listEntrants(convolution, gpu()).empty())
    return chooseOffer(convolution, gpu(), forced);
  const Convolution sample = sampleToTime(convolution);
  const Standings entrants = listEntrants(sample, gpu());
  // Fewer samples may suit a simpler kernel.
  if (entrants.empty())
    return chooseOffer(convolution, gpu(), "");
  const Standings timed = holdContest(*this, sample, entrants);
  // The fused kernel needs the least memory, and no library.
  if (timed.empty())
    return chooseOffer(convolution, gpu(), "fused");
  recipe.noteTiming(
      join(describe(sample), ": timed ", toText(timed), "; estimated ", toText(entrants)));
  return chooseOffer(convolution, gpu(), timed[0].name);
}

} // namespace normrt::cuda
