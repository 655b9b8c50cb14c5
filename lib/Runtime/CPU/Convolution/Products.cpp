#include "CPU/Convolution/Products.h"
#include "CPU/Dispatch.h"

#include "Core/Formulas.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "CPU/Convolution/Products.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace normrt::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "CPU/Lanes.h"

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr auto kLanes = int64_t(hn::MaxLanes(Floats()));
// AVX-512 has twice as many registers.
constexpr int kMostVectors = kLanes == 16 ? 4 : 2;

HWY_INLINE Vector addPairProducts(Vector a, Vector b, Vector sums) {
  const hn::RebindToSigned<Floats> words;
  auto total = hn::BitCast(words, sums);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const hn::Repartition<int16_t, Floats> halves;
  auto unused = hn::Zero(words);
  total = hn::ReorderWidenMulAccumulate(words, hn::BitCast(halves, a), hn::BitCast(halves, b),
                                        total, unused);
#else
  // Elsewhere that call may put a product into any lane.
  auto upper = [&](Vector pairs) { return hn::ShiftRight<16>(hn::BitCast(words, pairs)); };
  auto lower = [&](Vector pairs) {
    return hn::ShiftRight<16>(hn::ShiftLeft<16>(hn::BitCast(words, pairs)));
  };
  total = total + upper(a) * upper(b) + lower(a) * lower(b);
#endif
  return hn::BitCast(Floats(), total);
}

template <Lanes Kind, int Vectors> class StripSums {
public:
  static constexpr int64_t kChannels = Kind == Lanes::Inputs ? Vectors : Vectors * kLanes;

  HWY_INLINE explicit StripSums(const float *biases) {
#pragma GCC unroll 24
    for (int index = 0; index < kStripPixels * Vectors; ++index)
      sums[index / Vectors][index % Vectors] =
          Kind == Lanes::Inputs ? hn::IfThenElseZero(hn::FirstN(Floats(), 1),
                                                     hn::Set(Floats(), biases[index % Vectors]))
                                : hn::LoadU(Floats(), biases + index % Vectors * kLanes);
  }

  HWY_INLINE void addTap(const Tile::Tap &tap, const float *weights, int64_t first,
                         int64_t length) {
    constexpr int64_t kStep = Kind == Lanes::Inputs ? kLanes : 1;
    const std::array runs = tap.runs;
    if constexpr (Kind == Lanes::Channels)
      return addProducts(runs, first, weights + tap.index * kChannels);
    weights += tap.index * length * kChannels;
#pragma GCC unroll 2
    for (int64_t at = first; at < first + length; at += kStep, weights += Vectors * kLanes)
      addProducts(runs, at, weights);
  }

  HWY_INLINE void rectify() {
#pragma GCC unroll 24
    for (int index = 0; index < kStripPixels * Vectors; ++index) {
      Vector &sum = sums[index / Vectors][index % Vectors];
      sum = computeRelu(Lane<Floats>(sum)).vector;
    }
  }

  /// All of kChannels.
  template <class FindTarget> HWY_INLINE void store(FindTarget findTarget) const {
#pragma GCC unroll 24
    for (int index = 0; index < kStripPixels * Vectors; ++index) {
      const int pixel = index / Vectors, vector = index % Vectors;
      if constexpr (Kind == Lanes::Inputs)
        findTarget(pixel)[vector] = hn::GetLane(hn::SumOfLanes(Floats(), sums[pixel][vector]));
      else
        hn::StoreU(sums[pixel][vector], Floats(), findTarget(pixel) + vector * kLanes);
    }
  }

private:
  HWY_INLINE void addProducts(const std::array<const float *, kStripPixels> &runs, int64_t at,
                              const float *weights) {
    Vector factors[Vectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector)
      factors[vector] = hn::LoadU(Floats(), weights + vector * kLanes);
#pragma GCC unroll 24
    for (int index = 0; index < kStripPixels * Vectors; ++index) {
      const int pixel = index / Vectors, vector = index % Vectors;
      const float *x = runs[pixel] + at + (Kind == Lanes::Channels ? vector * kLanes : 0);
      Vector &sum = sums[pixel][vector];
      if constexpr (Kind == Lanes::Pairs)
        sum = addPairProducts(hn::Set(Floats(), *x), factors[vector], sum);
      else
        sum = hn::MulAdd(Kind == Lanes::Outputs ? hn::Set(Floats(), *x) : hn::LoadU(Floats(), x),
                         factors[vector], sum);
    }
  }

  Vector sums[kStripPixels][Vectors];
};

template <Lanes Kind, int Vectors = kMostVectors>
HWY_INLINE void multiplyStrip(const Tile::Strip &strip, const ChannelBlock &block,
                              const Factors &factors) {
  if constexpr (Vectors > 1)
    if (block.vectors < Vectors)
      return multiplyStrip<Kind, Vectors - 1>(strip, block, factors);
  using Sums = StripSums<Kind, Vectors>;
  static constexpr float kNoBias[Sums::kChannels]{};
  const int64_t skipped = block.begin - block.first, kept = block.end - block.begin;
  const bool isWhole = kept == Sums::kChannels;
  // A block that is not whole has its biases and sums here.
  float staged[kStripPixels][Sums::kChannels];
  const float *biases = factors.bias ? factors.bias + block.first : kNoBias;
  if (!isWhole && factors.bias) {
    std::ranges::fill(staged[0], 0);
    std::copy_n(factors.bias + block.begin, kept, staged[0] + skipped);
    biases = staged[0];
  }

  Sums sums(biases);
  for (const Tile::Tap *tap = strip.firstTap; tap != strip.endTap; ++tap)
    sums.addTap(*tap, factors.packedFilter + block.weights, block.firstInput, factors.runLength);
  if (factors.rectifies)
    sums.rectify();
  if (isWhole)
    return sums.store([&](int pixel) { return strip.outputs[pixel] + block.first; });
  sums.store([&](int pixel) { return staged[pixel]; });
  for (int pixel = 0; pixel < strip.pixels; ++pixel)
    std::copy_n(staged[pixel] + skipped, kept, strip.outputs[pixel] + block.begin);
}

template <Lanes Kind>
void multiplyStrips(const Tile &tile, std::span<const ChannelBlock> blocks, Factors factors) {
  for (const Tile::Strip &strip : tile.filled())
    for (const ChannelBlock &block : blocks)
      multiplyStrip<Kind>(strip, block, factors);
}

void multiply(Lanes lanes, const Tile &tile, std::span<const ChannelBlock> blocks,
              const Factors &factors) {
  constexpr std::array kLoops{multiplyStrips<Lanes::Outputs>, multiplyStrips<Lanes::Channels>,
                              multiplyStrips<Lanes::Inputs>, multiplyStrips<Lanes::Pairs>};
  kLoops[size_t(lanes)](tile, blocks, factors);
}

Registers registers() { return {int(kLanes), kMostVectors}; }

} // namespace
} // namespace normrt::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace normrt::cpu {

Registers describeRegisters() { return NORM_BEST_VERSION(registers)(); }

void multiplyTile(Lanes lanes, const Tile &tile, std::span<const ChannelBlock> blocks,
                  const Factors &factors) {
  NORM_BEST_VERSION(multiply)(lanes, tile, blocks, factors);
}

} // namespace normrt::cpu
#endif
