// Turns a finished plane of sums into stored values, and into the next norm's statistics.
#pragma once

#include "CUDA/Activation.cuh"
#include "CUDA/FusedConvolution/Pipeline.cuh"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {

/// Of one thread's values, about the first of each channel, so that a large mean costs nothing.
template <int Channels> struct RunningStatistics {
  __device__ __forceinline__ void add(const float (&values)[Channels]) {
    if (count++ == 0) {
#pragma unroll
      for (int channel = 0; channel < Channels; ++channel)
        pivots[channel] = values[channel];
    }
#pragma unroll
    for (int channel = 0; channel < Channels; ++channel) {
      const float distance = values[channel] - pivots[channel];
      sums[channel] += distance;
      squares[channel] = fmaf(distance, distance, squares[channel]);
    }
  }

  /// Over the eight threads of the warp that have the same channels, by Chan's formula.
  __device__ __forceinline__ PartialStatistics mergeWarp(int channel) const {
    const float shift = __fdividef(sums[channel], float(max(count, 1)));
    PartialStatistics own{float(count), pivots[channel] + shift, squares[channel] - shift * sums[channel]};
#pragma unroll
    for (int distance = 4; distance < kWarpSize; distance *= 2) {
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

/// A thread has four pixels. The filter's columns are so ordered that its share of each 32 is a run
/// of neighbouring channels.
template <NormType Type, int Width> class Epilogue {
  static constexpr int kChannels = Width / 4, kRun = kChannels < 8 ? kChannels : 8, kRuns = kChannels / kRun;
  using Run = Pack<Type, kRun>;

public:
  __device__ Epilogue(const FusedParameters &p, const float *bias, int slice, int rank, int thread)
      : p(p), out(p.output), bias(bias), slice(slice), rank(rank), thread(thread) {}

  __device__ __forceinline__ void begin(const March &march) {
    if (march.sample != sample)
      flushStatistics();
    sample = march.sample;
    const int warp = thread / kWarpSize, inGroup = thread % kWarpSize / 4;
    const int row = march.row + (p.isLine ? 0 : 2 * warp);
    const int column = march.column + inGroup + (p.isLine ? warp / 4 * 128 + warp % 4 * 16 : 0);
    inside = 0;
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel)
      if (row + rowOf(pixel) < p.axes[1].positions && column + columnOf(pixel) < p.axes[2].positions)
        inside |= 1U << pixel;
#pragma unroll
    for (int run = 0; run < kRuns; ++run)
      elements[run] = sample * out.sampleStride + march.firstPlane * out.strides[0] + row * out.strides[1] +
                      column * out.strides[2] + locateRun(run);
  }

  /// Stores the first `Width` columns of the sums as the next plane.
  template <int Count> __device__ __forceinline__ void retire(const float (&sums)[2][Count]) {
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      if ((inside >> pixel & 1) == 0)
        continue;
      float values[kChannels];
#pragma unroll
      for (int channel = 0; channel < kChannels; ++channel)
        values[channel] = sums[pixel / 2][channel / 2 * 4 + pixel % 2 * 2 + channel % 2];
      const int64_t offset = rowOf(pixel) * out.strides[1] + columnOf(pixel) * out.strides[2];
      if (out.bias)
        addBias(values);
      if (out.activation.kind != NORM_IDENTITY)
        activate(out.activation, values);
      if (out.isLinear)
        withConstant<NORM_F32, Type>(out.type, [&](auto type) { storeLinear<decltype(type)::value>(offset, values); });
      else
        storeRuns(offset, values);
    }
#pragma unroll
    for (int64_t &element : elements)
      element += out.strides[0];
  }

  __device__ __forceinline__ void flushStatistics() {
    if (!out.statistics || sample < 0)
      return;
    PartialStatistics *entries = out.statistics + (rank + sample) * kProductWarps + thread / kWarpSize;
#pragma unroll
    for (int own = 0; own < kChannels; ++own) {
      const PartialStatistics merged = statistics.mergeWarp(own);
      const int channel = slice * Width + columnInSlice(own / kRun) + own % kRun;
      if (thread % kWarpSize < 4 && channel < out.channels)
        entries[int64_t{channel} * out.statisticsPitch] = merged;
    }
    statistics = {};
  }

private:
  __device__ int rowOf(int pixel) const { return p.isLine ? 0 : pixel % 2; }
  __device__ int columnOf(int pixel) const { return p.isLine ? pixel / 2 * 64 + pixel % 2 * 8 : pixel / 2 * 8; }
  __device__ int columnInSlice(int run) const { return run * 32 + thread % 4 * kRun; }

  /// Returns its offset from the pixel, and notes how many channels are left from its first.
  __device__ __forceinline__ int64_t locateRun(int run) {
    int tap = slice * Width + columnInSlice(run);
    const int channel = out.paddedChannels.peel(tap);
    int64_t offset = channel * out.channelStride;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis)
      offset += out.taps[axis].peel(tap) * out.tapStrides[axis];
    channelsLeft[run] = tap > 0 ? kNoRun : out.channels - channel;
    return offset;
  }

  __device__ __forceinline__ void addBias(float (&values)[kChannels]) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const auto own = Pack<NORM_F32, kRun>::load(bias, columnInSlice(run));
#pragma unroll
      for (int index = 0; index < kRun; ++index)
        values[run * kRun + index] += own.number(index);
    }
  }

  template <NormType Stored>
  __device__ __forceinline__ void storeLinear(int64_t offset, const float (&values)[kChannels]) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      int64_t element = elements[run] + offset;
#pragma unroll
      for (int index = 0; index < kRun; ++index, element += out.channelStride) {
        if (index >= channelsLeft[run])
          break;
        Pack<Stored, 1>::round({}, {values[run * kRun + index]}).store(out.data, element);
      }
    }
  }

  __device__ __forceinline__ void storeRuns(int64_t offset, float (&values)[kChannels]) {
    Run runs[kRuns];
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      float own[kRun];
#pragma unroll
      for (int index = 0; index < kRun; ++index)
        own[index] = values[run * kRun + index];
      runs[run] = Run::round({}, own);
      if (out.channels != out.paddedChannels.value)
        runs[run] = runs[run] & Run::mask(paddingFrom(0, channelsLeft[run]));
      if (channelsLeft[run] != kNoRun)
        runs[run].store(out.data, elements[run] + offset);
    }
    if (!out.statistics)
      return;
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel)
      values[channel] = runs[channel / kRun].number(channel % kRun);
    statistics.add(values);
  }

  /// For a run past the last column, which is not even padding.
  static constexpr int kNoRun = -8;

  const FusedParameters &p;
  const FusedParameters::Output &out;
  const float *const bias;
  const int slice, rank, thread;
  int sample = -1;
  /// A bit for each of the thread's pixels.
  uint32_t inside = 0;
  int64_t elements[kRuns];
  int channelsLeft[kRuns];
  RunningStatistics<kChannels> statistics;
};

} // namespace normrt::cuda
