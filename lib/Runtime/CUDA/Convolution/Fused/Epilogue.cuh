// Turns a finished plane of sums into stored values, and into the next norm's statistics.
#pragma once

#include "CUDA/Activation.cuh"
#include "CUDA/Convolution/Fused/Pipeline.cuh"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {

/// Of one thread's values, about the first of each channel, so that a large mean costs nothing.
template <int Channels> struct RunningStatistics {
  /// Only the first of several calls in a row need look for the pivots.
  __device__ __forceinline__ void add(const float (&values)[Channels], bool mayBeFirst) {
    if (mayBeFirst && count == 0) {
#pragma unroll
      for (int channel = 0; channel < Channels; ++channel)
        pivots[channel] = values[channel];
    }
    ++count;
#pragma unroll
    for (int channel = 0; channel < Channels; ++channel) {
      const float distance = values[channel] - pivots[channel];
      sums[channel] += distance;
      squares[channel] = fmaf(distance, distance, squares[channel]);
    }
  }

  /// Over the threads of the warp that have the same channels, by Chan's formula.
  template <int ThreadsPerPixel>
  __device__ __forceinline__ PartialStatistics mergeWarp(int channel) const {
    const float shift = __fdividef(sums[channel], float(max(count, 1)));
    PartialStatistics own{float(count), pivots[channel] + shift,
                          squares[channel] - shift * sums[channel]};
#pragma unroll
    for (int distance = ThreadsPerPixel; distance < kWarpSize; distance *= 2) {
      const float count = __shfl_down_sync(~0U, own.count, distance);
      const float gap = __shfl_down_sync(~0U, own.mean, distance) - own.mean;
      const float share = __fdividef(count, fmaxf(own.count + count, 1));
      own.spread += __shfl_down_sync(~0U, own.spread, distance) + gap * gap * own.count * share;
      own.mean += gap * share;
      own.count += count;
    }
    return own;
  }

  int count = 0;
  float pivots[Channels]{}, sums[Channels]{}, squares[Channels]{};
};

/// Into shared memory, where a block's epilogues find it after a barrier.
__device__ __forceinline__ void loadBias(const FusedParameters::Output &out, float *bias, int slice,
                                         int width) {
  if (const int column = int(threadIdx.x) - kWarpSize; column >= 0 && column < width) {
    const int channel = out.paddedChannels.remainder(slice * width + column);
    bias[column] =
        out.bias && channel < out.channels ? loadValue({out.biasType}, out.bias, channel) : 0;
  }
}

/// `Sums` are a thread's, as its product loop holds them: kPlanes planes of kPixels pixels, each
/// with kChannels of the slice's kWidth, in runs of kRun neighbours. kThreadsPerPixel neighbouring
/// threads share their pixels, and kWarps warps their channels. It has at(plane, pixel, channel),
/// firstPixel and firstChannel.
template <NormType Type, class Sums> class FusedEpilogue {
  static constexpr int kChannels = Sums::kChannels, kRun = Sums::kRun, kRuns = kChannels / kRun;
  static constexpr int kPixels = Sums::kPixels, kAllPixels = (1 << kPixels) - 1;
  static_assert(kPixels <= std::extent_v<decltype(FusedParameters::Output::pixels)>);
  using Run = Pack<Type, kRun>;

public:
  __device__ FusedEpilogue(const FusedParameters &p, const float *bias, int slice, int rank,
                           int thread)
      : p(p), out(p.output), bias(bias), slice(slice), rank(rank), thread(thread) {}

  __device__ __forceinline__ void begin(const March &march) {
    if (march.sample != sample)
      flushStatistics();
    sample = march.sample;
    const TilePosition first = Sums::firstPixel(thread, p.isLine);
    const int row = march.row + first.row, column = march.column + first.column;
    inside = 0;
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel)
      if (row + out.pixels[pixel].row < p.axes[1].positions &&
          column + out.pixels[pixel].column < p.axes[2].positions)
        inside |= 1U << pixel;
    char *corner = out.data + sample * out.sampleBytes + march.firstPlane * out.stepBytes[0] +
                   row * out.stepBytes[1] + column * out.stepBytes[2];
#pragma unroll
    for (int run = 0; run < kRuns; ++run)
      targets[run] = corner + locateRun(run);
  }

  /// Stores the oldest plane of the sums.
  __device__ __forceinline__ void retire(Sums &sums) {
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
#pragma unroll
    for (char *&target : targets)
      target += out.stepBytes[0];
  }

  /// Sets the newest plane of the sums to the bias.
  __device__ __forceinline__ void startPlane(Sums &sums) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const auto own = Pack<NORM_F32, kRun>::load(bias, columnInSlice(run));
#pragma unroll
      for (int index = 0; index < kPixels * kRun; ++index)
        sums.at(Sums::kPlanes - 1, index / kRun, run * kRun + index % kRun) =
            own.number(index % kRun);
    }
  }

  __device__ __forceinline__ void flushStatistics() {
    if (!out.statistics || sample < 0)
      return;
    PartialStatistics *entries =
        out.statistics + (rank + sample) * Sums::kWarps + thread / kWarpSize % Sums::kWarps;
#pragma unroll
    for (int own = 0; own < kChannels; ++own) {
      const PartialStatistics merged = statistics.template mergeWarp<Sums::kThreadsPerPixel>(own);
      const int channel = slice * Sums::kWidth + columnInSlice(own / kRun) + own % kRun;
      if (thread % kWarpSize < Sums::kThreadsPerPixel && channel < out.channels)
        entries[int64_t{channel} * out.statisticsPitch] = merged;
    }
    statistics = {};
  }

private:
  __device__ int columnInSlice(int run) const { return Sums::firstChannel(thread, run); }

  /// Returns its offset from the pixel, and notes how many channels are left from its first.
  __device__ __forceinline__ int64_t locateRun(int run) {
    int tap = slice * Sums::kWidth + columnInSlice(run);
    const int channel = out.paddedChannels.peel(tap);
    int64_t offset = channel * out.channelBytes;
    if (out.hasTaps) {
#pragma unroll
      for (int axis = 2; axis >= 0; --axis)
        offset += out.taps[axis].peel(tap) * out.tapBytes[axis];
    }
    channelsLeft[run] = tap > 0 ? kNoRun : out.channels - channel;
    return offset;
  }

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

  template <NormType Stored>
  __device__ __forceinline__ void storeLinear(char *target, const float (&values)[kRun],
                                              int count) const {
#pragma unroll
    for (int index = 0; index < kRun; ++index, target += out.channelBytes)
      if (index < count)
        Pack<Stored, 1>::round({}, {values[index]}).store(target, 0);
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
        withConstant<NORM_F32, Type>(out.type, [&](auto type) {
          storeLinear<decltype(type)::value>(target, values, channelsLeft[run]);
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

  /// For a run past the last column, which is not even padding.
  static constexpr int kNoRun = -normtarget::kOutputLanes;

  const FusedParameters &p;
  const FusedParameters::Output &out;
  const float *const bias;
  const int slice, rank, thread;
  int sample = -1;
  /// A bit for each of the thread's pixels.
  uint32_t inside = 0;
  char *targets[kRuns];
  int channelsLeft[kRuns];
  RunningStatistics<kChannels> statistics;
};

} // namespace normrt::cuda
