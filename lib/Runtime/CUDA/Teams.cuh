// Shares out an AxisProblem, seen as matrices of vectors. A team of threads takes a few
// neighbouring columns of one matrix, or of a part of its rows. A block holds one team or several.
#pragma once

#include "CUDA/Divisor.h"
#include "CUDA/Vectors.cuh"

#include <algorithm>

namespace normrt::cuda {

class Teams {
public:
  static constexpr int kVector = 8, kBatch = 4;

  /// With `mayCut`, long columns are cut into parts if there are too few to fill the device.
  Teams(const AxisProblem &problem, int multiprocessors, bool mayCut)
      : isAlongVectors(problem.inner == 1 && problem.length % kVector == 0),
        size(isAlongVectors || problem.inner % kVector == 0 ? kVector : 1), type(problem.input),
        rows(isAlongVectors ? problem.length / kVector : problem.length),
        width(ceilDiv(problem.inner, size)) {
    const int64_t enough = 4 * int64_t{multiprocessors};
    columns = int(std::min<int64_t>(nextPowerOfTwo(width), kWarpSize));
    auto uncut = [&] { return problem.outer * ceilDiv(width, columns); };
    while (columns * size > kWarpSize && rows * columns > kBlockSize * kBatch && uncut() < enough)
      columns /= 2;
    threads = int(std::min<int64_t>(nextPowerOfTwo(ceilDiv(rows, kBatch)) * columns, kBlockSize));

    constexpr int64_t kVectorsWorthAPart = int64_t{kBlockSize} * 32;
    const int64_t most = std::max<int64_t>(rows * columns / kVectorsWorthAPart, 1);
    rowsPerPart = ceilDiv(rows, mayCut ? std::min(ceilDiv(enough, uncut()), most) : 1);
    parts = Divisor(ceilDiv(rows, rowsPerPart));
    tiles = Divisor(ceilDiv(width, columns));
    count = uncut() * parts.value;
  }

  int64_t blocks() const { return ceilDiv(count * threads, kBlockSize); }

  /// One thread's rows of one column. Positions count vectors.
  struct Share {
    int64_t top, firstRow, endRow;
    /// In [outer][parts][width]. Negative in all threads but one of each column.
    int64_t result;
  };

  __device__ Share share() const {
    const int member = int(threadIdx.x) % threads, row = member / columns;
    int64_t outer = int64_t(blockIdx.x) * (kBlockSize / threads) + int(threadIdx.x) / threads;
    const bool hasTeam = outer < count;
    const int64_t column = tiles.peel(outer) * columns + member % columns;
    const int64_t part = parts.peel(outer);
    if (!hasTeam || column >= width)
      return {0, 0, 0, -1};
    return {outer * rows * width + column, part * rowsPerPart + row,
            min((part + 1) * rowsPerPart, rows),
            row == 0 ? (outer * parts.value + part) * width + column : -1};
  }

  /// Calls `body(element, values)` for each vector of the share.
  template <int Size, class Body>
  __device__ __forceinline__ void forEachVector(const Share &share, const void *input,
                                                Body body) const {
    const int step = threads / columns;
#pragma unroll 1
    for (int64_t row = share.firstRow; row < share.endRow; row += kBatch * step) {
      auto exists = [&](int slot) { return row + slot * step < share.endRow; };
      int64_t elements[kBatch];
#pragma unroll
      for (int slot = 0; slot < kBatch; ++slot)
        elements[slot] = (share.top + (exists(slot) ? row + slot * step : row) * width) * Size;
      float values[kBatch][Size];
      loadValues({type}, input, elements, values);
#pragma unroll
      for (int slot = 0; slot < kBatch; ++slot)
        if (exists(slot))
          body(elements[slot], values[slot]);
    }
  }

  /// Gives every thread its column's total, in a fixed order. The whole block must call it.
  template <int Size, class Combine>
  __device__ __forceinline__ void total(float (&values)[Size], Combine combine) const {
    for (int distance = columns; distance < min(threads, kWarpSize); distance *= 2)
#pragma unroll
      for (float &value : values)
        value = combine(value, __shfl_xor_sync(~0U, value, distance));
    if (threads > kWarpSize) {
      __shared__ float posted[Size][kBlockSize];
#pragma unroll
      for (int index = 0; index < Size; ++index)
        posted[index][threadIdx.x] = values[index];
      __syncthreads();
      const int first = int(threadIdx.x) / threads * threads + int(threadIdx.x) % kWarpSize;
#pragma unroll
      for (int index = 0; index < Size; ++index)
        values[index] = posted[index][first];
      for (int other = first + kWarpSize; other < first + threads; other += kWarpSize)
#pragma unroll
        for (int index = 0; index < Size; ++index)
          values[index] = combine(values[index], posted[index][other]);
      __syncthreads();
    }
    if (!isAlongVectors)
      return;
#pragma unroll
    for (int index = 1; index < Size; ++index)
      values[0] = combine(values[0], values[index]);
#pragma unroll
    for (int index = 1; index < Size; ++index)
      values[index] = values[0];
  }

  /// Whether the elements of a vector are neighbours along `length`, and so have one total.
  bool isAlongVectors;
  /// Of a vector.
  int size;
  Divisor parts;

private:
  NormType type;
  int64_t rows, width, rowsPerPart, count;
  /// Of a team. Both are powers of two.
  int columns, threads;
  Divisor tiles;
};

} // namespace normrt::cuda
