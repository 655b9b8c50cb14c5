// Where a thread's sums go, for both forms of the epilogue.
#pragma once

#include "CUDA/Convolution/Fused/Pipeline.cuh"
#include "CUDA/Convolution/Fused/RunExtremes.cuh"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {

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
template <NormType Type, class Sums, bool General> class OutputTile {
public:
  __device__ OutputTile(const FusedParameters &p, const float *bias, const Share<General> &share)
      : p(p), out(p.output), bias(bias), slice(share.slice), part(share.part), rank(share.rank),
        thread(threadIdx.x) {}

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

protected:
  static constexpr int kChannels = Sums::kChannels, kRun = Sums::kRun, kRuns = kChannels / kRun;
  static constexpr int kPixels = Sums::kPixels, kAllPixels = (1 << kPixels) - 1;
  static_assert(kPixels <= std::extent_v<decltype(FusedParameters::Output::pixels)>);
  /// For a run past the last column, which is not even padding.
  static constexpr int kNoRun = -normtarget::kOutputLanes;

  __device__ __forceinline__ void locate(const March<General> &march) {
    sample = march.sample;
    const TilePosition first = Sums::template firstPixel<General>(thread, p.tile);
    const int row = march.row + first.row, column = march.column + first.column;
    const int plane = march.firstPlane + first.plane;
    inside = 0;
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel)
      if (row + out.pixels[pixel].at.row < p.axes[1].positions &&
          column + out.pixels[pixel].at.column < p.axes[2].positions &&
          (!General || plane + out.pixels[pixel].at.plane < p.axes[0].positions))
        inside |= 1U << pixel;
    char *corner = out.data + (General ? part * out.partBytes : 0) + sample * out.sampleBytes +
                   plane * out.stepBytes[0] + row * out.stepBytes[1] + column * out.stepBytes[2];
#pragma unroll
    for (int run = 0; run < kRuns; ++run)
      targets[run] = corner + locateRun(run);
  }

  __device__ __forceinline__ void toNextPlane() {
#pragma unroll
    for (char *&target : targets)
      target += out.stepBytes[0];
  }

  /// By the whole warp. `count` is that of the thread's pixels, and `runAt(run)` gives its totals.
  template <class RunAt>
  __device__ __forceinline__ void storeStatistics(int count, RunAt runAt) const {
#pragma unroll
    for (int distance = Sums::kThreadsPerPixel; distance < kWarpSize; distance *= 2)
      count += __shfl_xor_sync(~0U, count, distance);
    PartialStatistics *entries = out.statistics + ownEntry();
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const PartialStatistics total = runAt(run).total(count);
      const int channel = column(run) + RunStatistics<kRun>::ownChannel();
      if (thread % kWarpSize < Sums::kThreadsPerPixel * kRun && channel < out.channels)
        entries[int64_t{channel} * out.statisticsPitch] = total;
    }
  }

  /// By the whole warp, from values that have only to be rounded.
  template <bool Whole, class ValueAt>
  __device__ __forceinline__ void addExtremes(int run, ValueAt valueAt) {
    if constexpr (kFindsExtremes)
      extremes[run].template add<kPixels>(Whole ? kAllPixels : inside, valueAt);
  }

  __device__ __forceinline__ void flushExtremes() {
    if constexpr (kFindsExtremes) {
      if (!out.extremes || sample < 0)
        return;
#pragma unroll
      for (int run = 0; run < kRuns; ++run)
        extremes[run].flush(out.extremes + int64_t{column(run)} * out.statisticsPitch + ownEntry(),
                            out.statisticsPitch);
    }
  }

  /// The run's first, among those of all slices.
  __device__ int column(int run) const { return slice * Sums::kWidth + columnInSlice(run); }

  template <NormType Stored>
  __device__ __forceinline__ void storeLinear(char *target, const float (&values)[kRun],
                                              int count) const {
#pragma unroll
    for (int index = 0; index < kRun; ++index, target += out.channelBytes)
      if (index < count)
        Pack<Stored, 1>::round({}, {values[index]}).store(target, 0);
  }

  const FusedParameters &p;
  const FusedParameters::Output &out;
  const float *const bias;
  const int slice, part, rank, thread;
  int sample = -1;
  /// A bit for each of the thread's pixels.
  uint32_t inside = 0;
  char *targets[kRuns];
  int channelsLeft[kRuns];

private:
  static constexpr bool kFindsExtremes =
      halfTypeOf(Type) == NORM_F16 && normtarget::canFindExtremes(Sums::kWidth);

  __device__ int ownEntry() const {
    return (rank + sample) * Sums::kWarps + thread / kWarpSize % Sums::kWarps;
  }
  __device__ int columnInSlice(int run) const { return Sums::firstChannel(thread, run); }

  /// Returns its offset from the pixel, and notes how many channels are left from its first.
  __device__ __forceinline__ int64_t locateRun(int run) {
    int tap = column(run);
    const int channel = out.paddedChannels.peel(tap);
    int64_t offset = channel * out.channelBytes;
    if (Type == NORM_I8 && General)
      offset += channel / 32 * out.blockGapBytes;
    if (Type != NORM_I8 && out.hasTaps) {
#pragma unroll
      for (int axis = 2; axis >= 0; --axis)
        offset += out.taps[axis].peel(tap) * out.tapBytes[axis];
    }
    channelsLeft[run] = tap > 0 ? kNoRun : out.channels - channel;
    return offset;
  }

  RunExtremes<kRun> extremes[kRuns];
};

} // namespace normrt::cuda
