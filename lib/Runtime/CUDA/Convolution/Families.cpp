#include "CUDA/Convolution/Families.h"

#include "CUDA/Convolution/Contest.h"
#include "Core/Error.h"

#include <algorithm>

namespace normrt::cuda {
namespace {

/// Only the fused kernel's estimate is fitted, so families are not compared with each other. The
/// simpler kernel comes first.
constexpr std::array kFamilies{offerDepthwise, offerPointwise, offerFused};
constexpr const char *kFused = "fused";

normtarget::ConvolutionShape::Tensor shapeOf(const Tensor &tensor, bool isLinear) {
  return {tensor.channels(), double(tensor.sizes[0] * tensor.geometry().plane),
          isLinear ? int(elementBytes(tensor.type)) : 0, tensor.type == NORM_I8};
}

bool isNamed(const ConvolutionOffer &offer, const std::string &name) {
  return offer.name == name || offer.name.starts_with(name + ',');
}

} // namespace

bool isNormalizedOnLoad(const ConvolutionSource &source, NormType type) {
  const Tensor &x = source.tensor.tensor;
  if (type == NORM_I8)
    return source.coefficients && !source.sum && x.type == NORM_F16 &&
           normtarget::canLoaderQuantize(x.channels(), source.activation);
  if (source.sum) {
    const Tensor channelLast(type, x.shape(), NORM_CHANNEL_LAST_8);
    for (const Tensor *each : {&x, &source.sum->residual.tensor, &source.sum->output.tensor})
      if (each->isSlice() || !each->sameOffsets(channelLast))
        return false;
    if (type == NORM_F32 || source.activation.kind != NORM_IDENTITY)
      return false;
  }
  return source.coefficients && x.type == type &&
         normtarget::canLoaderNormalize(x.channels(), source.lastActivation());
}

ConvolutionRequest::ConvolutionRequest(const Convolution &convolution, const normtarget::Gpu &gpu)
    : convolution(convolution), gpu(gpu) {
  const ConvolutionWindow &window = convolution.window;
  const Epilogue &epilogue = convolution.epilogue;
  const Tensor &y = convolution.output().tensor;
  shape = {.batch = y.sizes[0],
           .output = shapeOf(y, y.layout == NORM_LINEAR && y.geometry().plane > 1),
           .groups = window.groups,
           .elementBytes =
               int(elementBytes(convolution.isInt8() ? NORM_F16 : convolution.productType())),
           .isBf16 = convolution.type == NORM_BF16,
           .isInt8 = convolution.isInt8(),
           .storesF32 = convolution.mayUseF16,
           .transposed = window.transposed,
           .reflects = convolution.padMode == NORM_PAD_REFLECT,
           .isCentred = !window.transposed,
           .hasEpilogue = epilogue.bias || epilogue.activation.kind != NORM_IDENTITY,
           .hasCurve = !isLeaky(epilogue.activation),
           .hasResidual = epilogue.residual.has_value(),
           .findsExtremes = epilogue.extremes.has_value()};
  for (int index = 0; index < NORM_MAX_SPATIAL_RANK; ++index) {
    const WindowAxis &axis = window.axes[index];
    shape.axes[index] = {axis.outputSize, axis.taps, axis.stride, axis.dilation};
    shape.isPadded |= axis.before != 0 || axis.after != 0;
    shape.isCentred &= shape.axes[index].isCentred(axis.before, axis.after);
  }
  for (const ConvolutionSource &source : convolution.sources) {
    const bool normalizes = isNormalizedOnLoad(source, convolution.type);
    shape.sources.push_back(
        {shapeOf(source.tensor.tensor, false), normalizes,
         double(source.upsampling[0] * source.upsampling[1] * source.upsampling[2]),
         normalizes && source.lastActivation().kind == NORM_SILU, normalizes && source.sum});
    shape.sources.back().holdsCodes = shape.isInt8 && !normalizes;
  }
  if (shape.transposed && !shape.hasSeparateTaps() &&
      std::ranges::none_of(convolution.sources, &ConvolutionSource::isUpsampled))
    shape.spread(y.extent());
  shape.sumsStatistics = epilogue.statistics && !shape.transposed;
  // Any other linear source is converted first, whatever then runs.
  if (const Tensor &x = convolution.sources[0].tensor.tensor;
      shape.isNarrow() && x.layout == NORM_LINEAR)
    shape.sources[0].linearBytes = int(elementBytes(x.type));
}

ConvolutionOffers::ConvolutionOffers(const Convolution &convolution, const normtarget::Gpu &gpu)
    : mayFuse(convolution.mayFuse) {
  const ConvolutionRequest request(convolution, gpu);
  // Composed, it would multiply floats.
  composed = convolution.isInt8() ? INFINITY : normtarget::composedMicroseconds(gpu, request.shape);
  for (auto *family : kFamilies)
    std::ranges::move(family(request), std::back_inserter(offers));
}

std::optional<ConvolutionOffer> ConvolutionOffers::choose(const std::string &forced) const {
  if (forced == kComposed)
    return std::nullopt;
  if (auto exact = std::ranges::find(offers, forced, &ConvolutionOffer::name);
      exact != offers.end())
    return *exact;
  for (const ConvolutionOffer &offer : offers)
    if (forced.empty() ? offer.microseconds < composed : isNamed(offer, forced))
      return offer;
  if (!forced.empty() && mayFuse)
    fail(NORM_UNSUPPORTED, kConvolutionOption, " asks for '", forced,
         "', which cannot run this convolution");
  return std::nullopt;
}

Standings ConvolutionOffers::listEntrants() const {
  if (const auto chosen = choose(""); chosen && !isNamed(*chosen, kFused))
    return {};
  constexpr size_t kMostTilings = 4;
  constexpr double kWorstError = 1.5;
  Standings entrants;
  for (const ConvolutionOffer &offer : offers)
    if (isNamed(offer, kFused) && entrants.size() < kMostTilings &&
        (entrants.empty() || offer.microseconds <= kWorstError * entrants[0].microseconds))
      entrants.push_back({offer.name, offer.microseconds});
  if (!entrants.empty() && std::isfinite(composed))
    entrants.insert(entrants.begin(), {kComposed, composed});
  std::ranges::stable_sort(entrants, {}, &Standing::microseconds);
  return entrants;
}

std::optional<ConvolutionOffer> CudaBackend::chooseKernel(Recipe &recipe,
                                                          const Convolution &convolution) {
  const ConvolutionOffers offers(convolution, gpu());
  Standings entrants = offers.listEntrants();
  if (const std::string forced = option(kConvolutionOption); !forced.empty() || entrants.empty())
    return offers.choose(forced);
  const Convolution sample = sampleToTime(convolution);
  if (!sample.output().tensor.sameShape(convolution.output().tensor))
    entrants = ConvolutionOffers(sample, gpu()).listEntrants();
  // Fewer samples may suit a simpler kernel.
  if (entrants.empty())
    return offers.choose("");
  const Standings timed = holdContest(*this, sample, entrants);
  // The fused kernel needs the least memory, and no library.
  if (timed.empty())
    return offers.choose(kFused);
  recipe.noteTiming(
      join(describe(sample), ": timed ", toText(timed), "; estimated ", toText(entrants)));
  return offers.choose(timed[0].name);
}

} // namespace normrt::cuda
