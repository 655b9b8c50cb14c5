// Combines the extremes that several threads have found.
#pragma once

#include "CUDA/Extremes.h"
#include "CUDA/Launch.cuh"

namespace normrt::cuda {

__device__ inline Extremes nothingYet() { return {INFINITY, -INFINITY}; }

/// Among the lanes that are a multiple of `least` apart.
__device__ inline void includeLanes(Extremes &own, int least) {
  for (int distance = least; distance < kWarpSize; distance *= 2)
    own.include(
        {__shfl_xor_sync(~0U, own.lowest, distance), __shfl_xor_sync(~0U, own.highest, distance)});
}

/// Each over the whole block. Thread i gets the total of the one with index i % Count.
template <int Count> __device__ Extremes includeBlock(Extremes (&own)[Count]) {
  __shared__ Extremes perWarp[kWarpSize][Count];
#pragma unroll
  for (int index = 0; index < Count; ++index) {
    includeLanes(own[index], 1);
    if (threadIdx.x % kWarpSize == 0)
      perWarp[threadIdx.x / kWarpSize][index] = own[index];
  }
  __syncthreads();
  Extremes total = nothingYet();
  for (int warp = 0; warp < blockDim.x / kWarpSize; ++warp)
    total.include(perWarp[warp][threadIdx.x % Count]);
  return total;
}

/// All that a block does for one `result`, which is a channel of a sample.
__device__ inline void mergePieces(const ExtremesPieces &p, int result, const Extremes *partials,
                                   Extremes *extremes) {
  constexpr int kAhead = 5;
  const int sample = result / p.channels, channel = result % p.channels;
  const int firstRank = sample * p.unitsPerSample / p.unitsPerBlock;
  const int ranks = ((sample + 1) * p.unitsPerSample - 1) / p.unitsPerBlock - firstRank + 1;
  const int entries = ranks * p.warps, count = entries * p.taps;
  partials += int64_t{channel} * p.pitch + (firstRank + sample) * p.warps;
  letNextKernelStart();
  awaitEarlierKernels();
  Extremes own[]{nothingYet()};
  for (int first = threadIdx.x; first < count; first += kAhead * kBlockSize) {
    Extremes loaded[kAhead];
#pragma unroll
    for (int ahead = 0; ahead < kAhead; ++ahead) {
      const int index = min(first + ahead * kBlockSize, count - 1);
      loaded[ahead] =
          partials[int64_t{index / entries} * p.paddedChannels * p.pitch + index % entries];
    }
#pragma unroll
    for (const Extremes &each : loaded)
      own[0].include(each);
  }
  const Extremes total = includeBlock(own);
  if (threadIdx.x == 0)
    extremes[result] = total;
}

} // namespace normrt::cuda
