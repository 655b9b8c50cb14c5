// The CPU's own convolution, in f32 and channel-last, with its bias and activation.
#include "CPU/Convolution/Integer.h"
#include "CPU/Convolution/PackedFilter.h"
#include "CPU/CpuBackend.h"
#include "CPU/Parallel.h"
#include "CPU/Simd.h"
#include "Ops/Ops.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace normrt::cpu {
namespace {

/// A task is some strips of pixels, and some blocks of channels.
class DirectConvolution {
public:
  DirectConvolution(const Convolution &convolution, const PackedFilter &filter)
      : filler(convolution.window, convolution.sources[0].tensor.tensor,
               convolution.output().tensor),
        filter(filter), activation(convolution.epilogue.activation),
        hasBias(convolution.epilogue.bias),
        rectifies(activation.kind == NORM_RELU && filter.lanes != Lanes::Inputs),
        runLength(filler.joinedTaps() * filter.inputs),
        strips(ceilDiv(filler.pixels(), kStripPixels)), tiles(ceilDiv(strips, Tile::kMostStrips)) {
    // A small image is shared out by channels too, though not so finely that filling tiles counts.
    constexpr int64_t kEnoughTasks = 64, kLeastStepsPerTap = 16;
    if (tiles < kEnoughTasks / 2)
      tiles = std::min(strips, int64_t(std::bit_ceil(uint64_t(tiles))));
    const int64_t blocks = std::ssize(filter.blocks);
    parts = std::clamp<int64_t>(blocks * runLength / kLeastStepsPerTap, 1,
                                std::min(blocks, ceilDiv(kEnoughTasks, tiles)));
    // Memory is visited more in order if a strip takes many blocks, but their weights must stay
    // near.
    constexpr int64_t kCachedWeights = 16384;
    const int64_t blockWeights = filter.blocks[0].end * filter.inputs * filter.taps;
    blocksAtOnce = std::max<int64_t>(kCachedWeights / blockWeights, 1);
    // Pixels that another core has just written cost several times as much as weights.
    sharesWeights = filter.outputs * filter.taps <= 8 * filler.pixels();
  }

  void operator()(const KernelArguments &arguments) const {
    constexpr int64_t kProductsPerElement = 16;
    const int64_t products = strips * kStripPixels / tiles * (filter.blocks.back().end / parts) *
                             filter.inputs * filter.taps;
    parallelFor(parts * tiles, products / kProductsPerElement, [&](int64_t task) {
      if (sharesWeights)
        run(arguments, task % parts, task / parts);
      else
        run(arguments, task / tiles, task % tiles);
    });
  }

private:
  void run(const KernelArguments &arguments, int64_t part, int64_t tileIndex) const {
    auto input = [&](int index) { return static_cast<const float *>(arguments.inputs[index]); };
    const std::span blocks(filter.blocks.begin() + std::ssize(filter.blocks) * part / parts,
                           filter.blocks.begin() + std::ssize(filter.blocks) * (part + 1) / parts);
    auto startOf = [&](int64_t index) {
      const int64_t strip = strips / tiles * index + strips % tiles * index / tiles;
      return std::min(strip * kStripPixels, filler.pixels());
    };
    Tile tile;
    for (int64_t pixel = startOf(tileIndex), end = startOf(tileIndex + 1); pixel < end;) {
      pixel = filler.fill(tile, input(0), static_cast<float *>(arguments.outputs[0]), pixel, end);
      for (size_t first = 0; first < blocks.size(); first += blocksAtOnce)
        multiplyTile(filter.lanes, tile,
                     blocks.subspan(first, std::min(blocksAtOnce, blocks.size() - first)),
                     {runLength, input(1), hasBias ? input(2) : nullptr, rectifies});
      if (activation.kind != NORM_IDENTITY && !rectifies)
        activate(tile, blocks.front().begin, blocks.back().end);
    }
  }

  /// Those channels, while they are in the cache, in as few runs as they form.
  void activate(const Tile &tile, int64_t begin, int64_t end) const {
    float *start = tile.strips[0].outputs[0] + begin, *next = start;
    for (const Tile::Strip &strip : tile.filled())
      for (float *pixel : std::span(strip.outputs).first(strip.pixels)) {
        if (pixel + begin != next) {
          activateRun(activation, start, next - start);
          start = pixel + begin;
        }
        next = pixel + end;
      }
    activateRun(activation, start, next - start);
  }

  TileFiller filler;
  PackedFilter filter;
  Activation activation;
  bool hasBias, rectifies;
  int64_t runLength, strips, tiles, parts;
  size_t blocksAtOnce;
  /// Whether threads read the same weights and each has its pixels, or the other way round.
  bool sharesWeights;
};

void addDirectConvolution(Recipe &recipe, const Convolution &convolution) {
  auto form = [](const Operand &operand) {
    return Tensor(NORM_F32, operand.tensor.shape(), NORM_CHANNEL_LAST);
  };
  const Operand &x = convolution.sources[0].tensor;
  const PackedFilter filter(convolution.window, convolution.filter.tensor);
  std::vector<Operand> inputs{converted(recipe, x, form(x)),
                              filter.pack(recipe, convolution.filter)};
  Epilogue rest = convolution.epilogue;
  if (const std::optional<Operand> bias = std::exchange(rest.bias, {}))
    inputs.push_back(converted(recipe, *bias, bias->tensor.withType(NORM_F32)));
  rest.activation = {};
  const Operand sums = rest.residual ? recipe.temporary(form(rest.output))
                                     : staging(recipe, rest.output, form(rest.output));
  constexpr std::array kNames{"direct_outputs", "direct_channels", "direct_inputs"};
  recipe.add({kNames[size_t(filter.lanes)], DirectConvolution(convolution, filter)}, inputs,
             {sums});
  addEpilogue(recipe, sums, rest);
}

/// With AVX-512 oneDNN multiplies faster, which in a wide window outweighs its separate epilogue.
bool isLibraryFaster([[maybe_unused]] const Convolution &convolution) {
#ifdef NORM_WITH_ONEDNN
  constexpr int kWideLanes = 16;
  if (describeRegisters().lanes >= kWideLanes) {
    const PackedFilter filter(convolution.window, convolution.filter.tensor);
    return filter.lanes == Lanes::Outputs && filter.taps > 1 && filter.inputs >= kWideLanes;
  }
#endif
  return false;
}

} // namespace

void addPairProducts(Recipe &recipe, const ConvolutionWindow &window, const Operand &input,
                     const Operand &filter, const Operand &sums) {
  const PackedFilter packed(window, filter.tensor, /*holdsPairs=*/true);
  const Convolution products{
      .sources = {{input}}, .filter = filter, .window = window, .epilogue = {.output = sums}};
  recipe.add({"direct_int8", DirectConvolution(products, packed)},
             {input, packed.pack(recipe, filter)}, {sums});
}

std::optional<ConvolutionOffer> CpuBackend::chooseKernel(Recipe & /*recipe*/,
                                                         const Convolution &convolution) {
  const std::string forced = option(kCpuConvolutionOption);
  require(forced.empty() || forced == "library" || forced == "direct", kCpuConvolutionOption,
          " must be 'library', 'direct' or empty, not '", forced, "'");
  if (convolution.isInt8())
    return offerIntegerConvolution(convolution, forced);
  if (forced == "library" || !convolution.hasPlainInput() ||
      convolution.sources[0].tensor.tensor.type != convolution.type ||
      !TileFiller::takes(convolution.window) || (forced.empty() && isLibraryFaster(convolution)))
    return std::nullopt;
  return ConvolutionOffer{
      .name = "direct", .add = [&](Recipe &recipe) { addDirectConvolution(recipe, convolution); }};
}

} // namespace normrt::cpu
