// Gives each warp a stretch of one output row, so that it works out where the row comes from once.
#pragma once

#include "CUDA/Divisor.h"
#include "CUDA/Launch.cuh"

namespace normrt::cuda {

class RowGrid {
public:
  static constexpr int kVectorsPerThread = 4;

  RowGrid() = default;
  RowGrid(int64_t rows, int64_t vectorsPerRow, int vectorsPerThread = kVectorsPerThread)
      : rows(rows), vectorsPerRow(vectorsPerRow), stretch(kWarpSize * vectorsPerThread),
        stretches(ceilDiv(vectorsPerRow, stretch)) {}

  int64_t blocks() const { return ceilDiv(rows * stretches.value, kBlockSize / kWarpSize); }

  struct Share {
    int64_t row, firstVector;
    /// The thread's vectors are kWarpSize apart.
    int count;
  };

  __device__ Share share() const {
    int64_t row = int64_t(blockIdx.x) * (kBlockSize / kWarpSize) + threadIdx.x / kWarpSize;
    int64_t first = stretches.peel(row) * stretch + threadIdx.x % kWarpSize;
    int64_t left = row < rows ? clampIndex(vectorsPerRow - first, 0, stretch) : 0;
    return {row, first, int(left + kWarpSize - 1) / kWarpSize};
  }

  int64_t rows = 0, vectorsPerRow = 0;

private:
  int stretch = 0;
  Divisor stretches;
};

} // namespace normrt::cuda
