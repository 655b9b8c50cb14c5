// Turns a finished plane of sums into stored values, and into the next norm's statistics.
#pragma once

#include "CUDA/Activation.cuh"
#include "CUDA/Convolution/Fused/OutputTile.cuh"

namespace normrt::cuda {

template <NormType Type, class Sums, bool General> class FusedEpilogue;

/// The lean one goes pixel by pixel, and each thread keeps statistics of all its channels.
template <NormType Type, class Sums>
class FusedEpilogue<Type, Sums, false> : public OutputTile<Type, Sums, false> {
  using Tile = OutputTile<Type, Sums, false>;
  using Tile::kChannels, Tile::kRun, Tile::kRuns, Tile::kPixels, Tile::kAllPixels, Tile::kNoRun;
  using Tile::out, Tile::sample, Tile::inside, Tile::targets, Tile::channelsLeft;
  using Run = Pack<halfTypeOf(Type), kRun>;

public:
  using Tile::Tile;

  __device__ __forceinline__ void begin(const March<false> &march) {
    if (march.sample != sample)
      flush();
    this->locate(march);
  }

  /// Stores the oldest plane of the sums.
  __device__ __forceinline__ void retire(Sums &sums, bool /*isLast*/) {
    if (out.extremes)
      withConstant<1, 0>(__all_sync(~0U, inside == kAllPixels), [&](auto whole) {
#pragma unroll
        for (int run = 0; run < kRuns; ++run)
          this->template addExtremes<whole.value>(
              run, [&](int pixel, int index) { return sums.at(0, pixel, run * kRun + index); });
      });
    // One warp's path through this bounds a narrow layer, so the usual cases have short ones.
    const bool isPlain = out.activation.kind == NORM_IDENTITY && inside == kAllPixels;
    if (isPlain && out.isLinear && out.type == NORM_F32) {
      storeWholeLinear(sums);
    } else if (isPlain && !out.isLinear && out.fillsSlices) {
      // Without a branch between the pixels, statistics that were spilled are fetched only once.
      withConstant<1, 0>(out.statistics != nullptr, [&](auto measures) {
#pragma unroll
        for (int pixel = 0; pixel < kPixels; ++pixel)
          storePixel<true>(sums, pixel, measures.value);
      });
    } else {
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel)
        if ((inside >> pixel & 1) != 0)
          storePixel<false>(sums, pixel, out.statistics != nullptr);
    }
    this->toNextPlane();
  }

  __device__ __forceinline__ void flush() {
    this->flushExtremes();
    if (!out.statistics || sample < 0)
      return;
    this->storeStatistics(statistics.count, [&](int run) {
      RunStatistics<kRun> merged;
      merged.merge(statistics, run * kRun);
      return merged;
    });
    statistics = {};
  }

private:
  __device__ __forceinline__ void storeWholeLinear(Sums &sums) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      char *target = targets[run];
#pragma unroll
      for (int index = 0; index < kRun; ++index, target += out.channelBytes) {
        if (index >= channelsLeft[run])
          break;
#pragma unroll
        for (int pixel = 0; pixel < kPixels; ++pixel)
          *reinterpret_cast<float *>(target + out.pixels[pixel].bytes) =
              sums.at(0, pixel, run * kRun + index);
      }
    }
  }

  /// `Plain` promises channels last, no activation, and that every channel exists.
  template <bool Plain>
  __device__ __forceinline__ void storePixel(Sums &sums, int pixel, bool measures) {
    float stored[kChannels];
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      float values[kRun];
#pragma unroll
      for (int index = 0; index < kRun; ++index)
        values[index] = sums.at(0, pixel, run * kRun + index);
      if (!Plain)
        activate(out.activation, values);
      char *target = targets[run] + out.pixels[pixel].bytes;
      Run rounded = Run::round({}, values);
      if (Plain)
        rounded.store(target, 0);
      else if (out.isLinear)
        withConstant<NORM_F32, halfTypeOf(Type)>(out.type, [&](auto type) {
          this->template storeLinear<decltype(type)::value>(target, values, channelsLeft[run]);
        });
      else if (channelsLeft[run] != kNoRun)
        (rounded & Run::mask(paddingFrom(0, channelsLeft[run]))).store(target, 0);
#pragma unroll
      for (int index = 0; index < kRun; ++index)
        stored[run * kRun + index] = rounded.number(index);
    }
    // A thread that has any pixel has its first.
    if (measures)
      statistics.add(stored, pixel == 0);
  }

  RunningStatistics<kChannels> statistics;
};

/// The general one goes run by run, adds a residual, and also stores f32 and int8 channel-last.
template <NormType Type, class Sums>
class FusedEpilogue<Type, Sums, true> : public OutputTile<Type, Sums, true> {
  using Tile = OutputTile<Type, Sums, true>;
  using Tile::kRun, Tile::kRuns, Tile::kPixels, Tile::kNoRun;
  using Tile::out, Tile::sample, Tile::inside, Tile::targets, Tile::channelsLeft;
  using Values = float[kPixels][kRun];
  static_assert(Sums::kThreadsPerPixel == 4);

public:
  using Tile::Tile;

  __device__ __forceinline__ void begin(const March<true> &march) {
    if (march.sample != sample)
      flush();
    this->locate(march);
    prefetchResidual();
  }

  /// `isLast` of its march.
  __device__ __forceinline__ void retire(Sums &sums, bool isLast) {
    if (!__any_sync(~0U, inside != 0))
      return;
    const bool isWhole =
        __all_sync(~0U, inside == Tile::kAllPixels) && out.fillsSlices && !out.isLinear;
    if (Type == NORM_I8 && out.type == NORM_I8)
      storeCodes(sums);
    else
      withConstant<halfTypeOf(Type), NORM_F32>(out.type, [&](auto type) {
        if (isWhole)
          retireAs<decltype(type)::value, true>(sums);
        else
          retireAs<decltype(type)::value, false>(sums);
      });
    count += __popc(inside);
    this->toNextPlane();
    if (!isLast)
      prefetchResidual();
  }

  __device__ __forceinline__ void flush() {
    this->flushExtremes();
    if (!out.statistics || sample < 0)
      return;
    this->storeStatistics(count, [&](int run) { return statistics[run]; });
#pragma unroll
    for (RunStatistics<kRun> &run : statistics)
      run = {};
    count = 0;
  }

private:
  /// `Whole` promises channels last, and that every pixel and channel exists.
  template <NormType Stored, bool Whole> __device__ __forceinline__ void retireAs(Sums &sums) {
    auto valuesOf = [&](int run, auto step) {
      Values values;
#pragma unroll
      for (int index = 0; index < kPixels * kRun; ++index)
        values[index / kRun][index % kRun] = sums.at(0, index / kRun, run * kRun + index % kRun);
      step(values);
#pragma unroll
      for (int index = 0; index < kPixels * kRun; ++index)
        sums.at(0, index / kRun, run * kRun + index % kRun) = values[index / kRun][index % kRun];
    };
    auto forEachRun = [&](bool isNeeded, auto step) {
      if (isNeeded) {
#pragma unroll
        for (int run = 0; run < kRuns; ++run)
          valuesOf(run, [&](Values &values) { step(run, values); });
      }
    };
    forEachRun(out.slope != 1, [&](int, Values &values) { activateAll(out.slope, values); });
    forEachRun(out.residual,
               [&](int run, Values &values) { addResidual<Stored, Whole>(run, values); });
    forEachRun(out.finalSlope != 1,
               [&](int, Values &values) { activateAll(out.finalSlope, values); });
    const bool isFirst = !__any_sync(~0U, count > 0);
    forEachRun(true, [&](int run, Values &values) {
      store<Stored, Whole>(run, values);
      if (out.statistics)
        statistics[run].add(values, Whole ? Tile::kAllPixels : inside, isFirst);
      if (Stored == NORM_F16 && out.extremes)
        this->template addExtremes<Whole>(
            run, [&](int pixel, int index) { return values[pixel][index]; });
    });
  }

  /// They have no residual, and are not measured.
  __device__ __forceinline__ void storeCodes(Sums &sums) const {
    using Run = Pack<NORM_I8, kRun>;
#pragma unroll
    for (int index = 0; index < kRuns * kPixels; ++index) {
      const int run = index / kPixels, pixel = index % kPixels;
      float values[kRun];
#pragma unroll
      for (int channel = 0; channel < kRun; ++channel)
        values[channel] = sums.at(0, pixel, run * kRun + channel);
      activateLeaky(out.slope, values);
      if (exists(run, pixel))
        (Run::encode(out.encoding, values) & Run::mask(paddingFrom(0, channelsLeft[run])))
            .store(targets[run] + out.pixels[pixel].bytes, 0);
    }
  }

  __device__ bool exists(int run, int pixel) const {
    return (inside >> pixel & 1) != 0 && channelsLeft[run] != kNoRun;
  }
  __device__ const char *findResidual(int run, int pixel) const {
    return targets[run] + (out.residual - out.data) + out.pixels[pixel].bytes;
  }

  __device__ __forceinline__ static void activateAll(float slope, Values &values) {
#pragma unroll
    for (auto &pixel : values)
      activateLeaky(slope, pixel);
  }

  __device__ __forceinline__ void prefetchResidual() const {
    if (!out.residual)
      return;
#pragma unroll
    for (int index = 0; index < kRuns * kPixels; ++index)
      if (exists(index / kPixels, index % kPixels))
        asm volatile(
            "prefetch.global.L2 [%0];" ::"l"(findResidual(index / kPixels, index % kPixels)));
  }

  template <NormType Stored, bool Whole>
  __device__ __forceinline__ void addResidual(int run, Values &values) const {
    // As many loads are in flight as 16 registers hold.
    using Run = Pack<Stored, kRun>;
    constexpr int kAhead = kPixels * Run::kWords <= 16 ? kPixels : 16 / Run::kWords;
#pragma unroll
    for (int first = 0; first < kPixels; first += kAhead) {
      Run loaded[kAhead]{};
#pragma unroll
      for (int ahead = 0; ahead < kAhead; ++ahead)
        if (Whole || exists(run, first + ahead))
          loaded[ahead] = Run::load(findResidual(run, first + ahead), 0);
#pragma unroll
      for (int index = 0; index < kAhead * kRun; ++index)
        values[first + index / kRun][index % kRun] += loaded[index / kRun].number(index % kRun);
    }
  }

  __device__ __forceinline__ void clearPadding(int run, Values &values) const {
#pragma unroll
    for (int index = 0; index < kPixels * kRun; ++index)
      if (index % kRun >= channelsLeft[run])
        values[index / kRun][index % kRun] = 0;
  }

  /// Leaves the values as they are stored.
  template <NormType Stored, bool Whole>
  __device__ __forceinline__ void store(int run, Values &values) const {
    constexpr int kPiece = kRun < wholeVector(Stored) ? kRun : wholeVector(Stored);
    if (!Whole && channelsLeft[run] < kRun)
      clearPadding(run, values);
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel) {
#pragma unroll
      for (int first = 0; first < kRun; first += kPiece) {
        float piece[kPiece];
#pragma unroll
        for (int index = 0; index < kPiece; ++index)
          piece[index] = values[pixel][first + index];
        const auto rounded = Pack<Stored, kPiece>::round({}, piece);
        if (Whole || (!out.isLinear && exists(run, pixel)))
          rounded.store(targets[run] + out.pixels[pixel].bytes + first * out.channelBytes, 0);
#pragma unroll
        for (int index = 0; index < kPiece; ++index)
          values[pixel][first + index] = rounded.number(index);
      }
    }
    if (!Whole && out.isLinear) {
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel)
        if (exists(run, pixel))
          this->template storeLinear<Stored>(targets[run] + out.pixels[pixel].bytes, values[pixel],
                                             channelsLeft[run]);
    }
  }

  /// Of the thread's pixels in this sample.
  int count = 0;
  RunStatistics<kRun> statistics[kRuns];
};

/// Puts integer sums through either, as the floats that they stand for.
template <class Sums, bool General>
class IntegerEpilogue : public FusedEpilogue<NORM_I8, typename Sums::FloatPlane, General> {
  using Base = FusedEpilogue<NORM_I8, typename Sums::FloatPlane, General>;
  using Tile = OutputTile<NORM_I8, typename Sums::FloatPlane, General>;
  static constexpr int kRun = Sums::kRun, kRuns = Sums::kChannels / kRun, kPixels = Sums::kPixels;

public:
  using Base::Base;

  __device__ __forceinline__ void startPlane(Sums &sums) const {
#pragma unroll
    for (int index = 0; index < kPixels * Sums::kChannels; ++index)
      sums.at(Sums::kPlanes - 1, index % kPixels, index / kPixels) = 0;
  }

  __device__ __forceinline__ void retire(Sums &sums, bool isLast) {
    const FusedParameters::Output &out = this->p.output;
    typename Sums::FloatPlane values;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      // There are no registers for the factors of several runs.
      asm volatile("" ::: "memory");
      const int column = this->column(run);
      const auto scales =
          Pack<NORM_F32, kRun>::load(out.scales, this->Tile::sample * out.scalesPitch + column);
      const auto biases = Pack<NORM_F32, kRun>::load(this->bias, column % Sums::kWidth);
      Pack<NORM_I32, kRun> offsets{};
      if (General && out.offsets && this->part == 0)
        offsets = Pack<NORM_I32, kRun>::load(out.offsets, column);
#pragma unroll
      for (int index = 0; index < kPixels * kRun; ++index) {
        const int pixel = index / kRun, own = index % kRun;
        const int32_t sum = sums.at(0, pixel, run * kRun + own) + int32_t(offsets.words[own]);
        values.at(0, pixel, run * kRun + own) =
            fmaf(float(sum), scales.number(own), biases.number(own));
      }
    }
    Base::retire(values, isLast);
  }
};

template <NormType Type, class Sums, bool General>
using EpilogueOf = std::conditional_t<Type == NORM_I8, IntegerEpilogue<Sums, General>,
                                      FusedEpilogue<Type, Sums, General>>;

} // namespace normrt::cuda
