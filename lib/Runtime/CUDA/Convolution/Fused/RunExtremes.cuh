// The extremes of an output in f16, found while it is still in registers.
#pragma once

#include "CUDA/Convolution/Fused/Statistics.cuh"

#include <cuda_fp16.h>

namespace normrt::cuda {

/// In one register: each thread keeps one end of two channels, the lower end negated.
template <int Run> class RunExtremes {
public:
  /// By the whole warp. `inside` has a bit for each pixel that exists, the first if any.
  template <int Pixels, class ValueAt>
  __device__ __forceinline__ void add(uint32_t inside, ValueAt valueAt) {
    __half2 ends[Run];
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      __half2 &highest = ends[pair], &negatedLowest = ends[kPairs + pair];
      highest = negatedLowest = none();
#pragma unroll
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        const __half2 x = __floats2half2_rn(valueAt(pixel, 2 * pair), valueAt(pixel, 2 * pair + 1));
        if ((inside >> pixel & 1) != 0) {
          highest = pixel == 0 ? x : greater(highest, x);
          negatedLowest = pixel == 0 ? __hneg2(x) : greater(negatedLowest, __hneg2(x));
        }
      }
    }
    own = greater(
        own, combineOwn(ends, [](const __half2 &a, const __half2 &b) { return greater(a, b); }));
  }

  /// `entry` is that of the run's first channel. Starts afresh.
  __device__ __forceinline__ void flush(Extremes *entry, int pitch) {
    entry += int64_t{ownTerm<Run>() % kPairs * 2} * pitch;
    const float2 both = __half22float2(own);
    own = none();
    if (threadIdx.x % kWarpSize >= 4 * Run)
      return;
    if (ownTerm<Run>() < kPairs)
      entry[0].highest = both.x, entry[pitch].highest = both.y;
    else
      entry[0].lowest = -both.x, entry[pitch].lowest = -both.y;
  }

private:
  static constexpr int kPairs = Run / 2;

  __device__ static __half2 none() { return __half2_raw{0xfc00, 0xfc00}; }

  /// A NaN wins.
  __device__ __forceinline__ static __half2 greater(__half2 a, __half2 b) {
#if __CUDA_ARCH__ >= 800
    return __hmax2_nan(a, b);
#else
    const uint32_t wins = __hgt2_mask(b, a) | __hneu2_mask(b, b);
    const uint32_t bits =
        (reinterpret_cast<uint32_t &>(b) & wins) | (reinterpret_cast<uint32_t &>(a) & ~wins);
    return __half2_raw{uint16_t(bits), uint16_t(bits >> 16)};
#endif
  }

  __half2 own = none();
};

} // namespace normrt::cuda
