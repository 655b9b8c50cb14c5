// The next norm's statistics, summed from values that are still in registers.
#pragma once

#include "CUDA/Convolution/Fused/Kernels.h"
#include "CUDA/Launch.cuh"

namespace normrt::cuda {

/// From the sum of the distances from a pivot, and of their squares.
__device__ __forceinline__ PartialStatistics aboutMean(int count, float pivot, float sum,
                                                       float squares) {
  const float shift = __fdividef(sum, float(max(count, 1)));
  return {float(count), pivot + shift, squares - shift * sum};
}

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

  int count = 0;
  float pivots[Channels]{}, sums[Channels]{}, squares[Channels]{};
};

/// Eight threads of a warp, four lanes apart, have the same run of channels, and each answers for
/// one term of theirs.
template <int Run> __device__ int ownTerm() { return threadIdx.x % kWarpSize / 4 % Run; }

/// That term, combined over the eight. Each exchange halves the terms that a thread holds.
template <class Term, int Run, class Combine>
__device__ __forceinline__ Term combineOwn(Term (&terms)[Run], Combine combine) {
#pragma unroll
  for (int half = Run / 2; half > 0; half /= 2) {
    const bool keepsUpper = (ownTerm<Run>() & half) != 0;
#pragma unroll
    for (int index = 0; index < half; ++index) {
      const Term lower = terms[index], upper = terms[index + half];
      terms[index] = combine(keepsUpper ? upper : lower,
                             __shfl_xor_sync(~0U, keepsUpper ? lower : upper, 4 * half));
    }
  }
#pragma unroll
  for (int distance = 4 * Run; distance < kWarpSize; distance *= 2)
    terms[0] = combine(terms[0], __shfl_xor_sync(~0U, terms[0], distance));
  return terms[0];
}

/// Statistics in three registers, for more shuffles: each thread keeps the totals of one channel.
template <int Run> class RunStatistics {
public:
  __device__ static int ownChannel() { return ownTerm<Run>(); }

  /// By the whole warp, whose first pixel must exist. `inside` has a bit for each that does.
  template <int Pixels>
  __device__ __forceinline__ void add(const float (&values)[Pixels][Run], uint32_t inside,
                                      bool isFirst) {
    const int first = threadIdx.x % 4;
    float sums[Run]{}, squares[Run]{};
#pragma unroll
    for (int channel = 0; channel < Run; ++channel) {
      const float shared = __shfl_sync(~0U, isFirst ? values[0][channel] : pivot,
                                       first + (isFirst ? 0 : 4 * channel));
      pivot = channel == ownChannel() ? shared : pivot;
#pragma unroll
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        const float distance = (inside >> pixel & 1) != 0 ? values[pixel][channel] - shared : 0;
        sums[channel] += distance;
        squares[channel] = fmaf(distance, distance, squares[channel]);
      }
    }
    sum += ownTotal(sums);
    square += ownTotal(squares);
  }

  /// Instead, from what each thread has summed by itself, starting at its channel `first`.
  template <int Channels>
  __device__ __forceinline__ void merge(const RunningStatistics<Channels> &own, int first) {
    float sums[Run], squares[Run];
#pragma unroll
    for (int channel = 0; channel < Run; ++channel) {
      const float shared = __shfl_sync(~0U, own.pivots[first + channel], threadIdx.x % 4);
      pivot = channel == ownChannel() ? shared : pivot;
      const float gap = own.pivots[first + channel] - shared;
      sums[channel] = fmaf(float(own.count), gap, own.sums[first + channel]);
      squares[channel] =
          fmaf(gap, sums[channel] + own.sums[first + channel], own.squares[first + channel]);
    }
    sum = ownTotal(sums);
    square = ownTotal(squares);
  }

  __device__ PartialStatistics total(int count) const {
    return aboutMean(count, pivot, sum, square);
  }

private:
  __device__ __forceinline__ static float ownTotal(float (&terms)[Run]) {
    return combineOwn(terms, [](float a, float b) { return a + b; });
  }

  float pivot = 0, sum = 0, square = 0;
};

} // namespace normrt::cuda
