// What FilterPages.cuh is on sm_75, which has little shared memory and no copies into it. Each warp
// reads its columns through L1 straight into registers, one product ahead of their use.
#pragma once

#include "CUDA/WarpProduct.cuh"

namespace normrt::cuda {

template <class Sums> class FilterStream {
  static constexpr int kChunks = normtarget::kProductChunks;
  static constexpr int kRowWords = normtarget::kChunkBytes / sizeof(uint32_t);

public:
  __device__ static void preload(const FusedParameters & /*p*/, char * /*shared*/, int /*piece*/) {}
  __device__ static void close() {}

  __device__ FilterStream(const FusedParameters &p, uint32_t /*pages*/, int piece, int team)
      : own(reinterpret_cast<const uint32_t *>(p.filter(piece)) +
            team * Sums::kTeamWidth * kRowWords + threadIdx.x % kWarpSize) {}

  template <int RowTaps, int FirstBand, int EndBand> __device__ __forceinline__ void startStep() {
    seek(0);
#pragma unroll
    for (int turn = 0; turn < kChunks; ++turn)
#pragma unroll
      for (int band = FirstBand; band < EndBand; ++band)
        fetch<RowTaps>(turn, band);
  }

  __device__ __forceinline__ void seek(int product) {
    current = own + Sums::filterRow(product, 0, 0) * kRowWords;
  }

  /// The last product reads past the slice, by less than kFilterSlackBytes.
  template <int RowTaps, int Bands>
  __device__ __forceinline__ Squares<Bands> take(int product, int chunk, int band) {
    const int turn = (product / RowTaps * kChunks + chunk) * RowTaps + product % RowTaps;
    Squares<Bands> squares;
#pragma unroll
    for (int index = 0; index < Bands; ++index) {
      squares.words[index] = held[turn % kChunks][band + index];
      fetch<RowTaps>(turn + kChunks, band + index);
    }
    return squares;
  }

private:
  /// The loop takes `RowTaps` products together, and all their first chunks before the second.
  template <int RowTaps> __device__ __forceinline__ void fetch(int turn, int band) {
    const int product = turn / (kChunks * RowTaps) * RowTaps + turn % RowTaps;
    asm volatile(
        "ld.global.ca.u32 %0, [%1];"
        : "=r"(held[turn % kChunks][band])
        : "l"(current + Sums::filterRow(product, turn / RowTaps % kChunks, band) * kRowWords));
  }

  const uint32_t *const own;
  const uint32_t *current = nullptr;
  uint32_t held[kChunks][Sums::kBands]{};
};

} // namespace normrt::cuda
