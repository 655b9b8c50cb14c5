// A block copies many rows to shared memory in whole vectors, scales them there, and copies them
// out.
#include "CUDA/L2Normalize/Parts.cuh"

namespace normrt::cuda {
namespace {

/// Marks a padding lane among the weights. It is a NaN that no weight is stored as.
constexpr uint32_t kPaddingBits = UINT32_MAX;

struct ShortRowsParameters {
  L2Operands operands;
  L2Rows rows;
  int rowsPerBlock, threadsPerRow;
};

template <NormType Type>
__device__ __forceinline__ void copyElements(void *to, const void *from, int count) {
  constexpr int kSize = vectorSize(Type), kAhead = 4, kStep = kBlockSize * kSize;
  const int whole = count / kSize * kSize;
  for (int first = threadIdx.x * kSize; first < whole; first += kAhead * kStep) {
    Pack<Type, kSize> vectors[kAhead];
#pragma unroll
    for (int slot = 0; slot < kAhead; ++slot)
      if (first + slot * kStep < whole)
        vectors[slot] = Pack<Type, kSize>::load(from, first + slot * kStep);
#pragma unroll
    for (int slot = 0; slot < kAhead; ++slot)
      if (first + slot * kStep < whole)
        vectors[slot].store(to, first + slot * kStep);
  }
  if (int element = whole + int(threadIdx.x); element < count)
    Pack<Type, 1>::load(from, element).store(to, element);
}

template <NormType Type, int Size>
__global__
__launch_bounds__(kBlockSize) void shortRowsKernel(const __grid_constant__ ShortRowsParameters p) {
  using Vector = Pack<Type, Size>;
  using Weights = Pack<NORM_F32, Size>;
  extern __shared__ __align__(16) char tile[];
  const L2Operands &operands = p.operands;
  const int length = int(p.rows.length), lanes = int(p.rows.geometry.lanes),
            slab = int(p.rows.geometry.slabSize());
  const int64_t firstRow = int64_t(blockIdx.x) * p.rowsPerBlock,
                start = firstRow * length * elementBytes(Type);
  const int rows = int(clampIndex(p.rows.count - firstRow, 0, p.rowsPerBlock));
  auto *weights = reinterpret_cast<uint32_t *>(tile + p.rowsPerBlock * length * elementBytes(Type));

  copyElements<Type>(tile, static_cast<const char *>(operands.input) + start, rows * length);
  for (int position = threadIdx.x; position < length; position += kBlockSize) {
    int channel = position / slab * lanes + position % lanes;
    weights[position] = operands.isChannel(channel)
                            ? min(__float_as_uint(operands.weight(channel)), kPaddingBits - 1)
                            : kPaddingBits;
  }
  __syncthreads();

  const int first = (threadIdx.x & (p.threadsPerRow - 1)) * Size, step = p.threadsPerRow * Size;
  const int rowsAtOnce = kBlockSize / p.threadsPerRow, ownRow = threadIdx.x / p.threadsPerRow;
  for (int base = 0; base < rows; base += rowsAtOnce) {
    // Threads past the last row go along, with nothing to do, for the shuffles' sake.
    const int row = (base + ownRow) * length, end = base + ownRow < rows ? length : 0;
    float squares = 0;
#pragma unroll 1
    for (int position = first; position < end; position += step) {
      Vector vector = Vector::load(tile, row + position);
      Weights weight = Weights::load(weights, position);
#pragma unroll
      for (int index = 0; index < Size; ++index)
        if (weight.words[index] != kPaddingBits)
          squares = fmaf(vector.number(index), vector.number(index), squares);
    }
    const float factor = operands.factor(sumAcross(squares, p.threadsPerRow));
#pragma unroll 1
    for (int position = first; position < end; position += step) {
      Vector vector = Vector::load(tile, row + position);
      Weights weight = Weights::load(weights, position);
      float values[Size];
#pragma unroll
      for (int index = 0; index < Size; ++index)
        values[index] = weight.words[index] == kPaddingBits
                            ? 0
                            : vector.number(index) * factor * weight.number(index);
      Vector::round({}, values).store(tile, row + position);
    }
  }
  __syncthreads();
  copyElements<Type>(static_cast<char *>(operands.output) + start, tile, rows * length);
}

} // namespace

Kernel shortRowsL2(const L2NormalizeProblem &problem, const L2Rows &rows) {
  constexpr int64_t kTileBytes = 16 << 10, kScalarsPerThread = 16;
  const int wide = vectorSize(problem.type), size = rows.length % wide == 0 ? wide : 1;
  const int64_t rowBytes = rows.length * elementBytes(problem.type);
  // Any `wide` rows are a whole number of vectors.
  const auto rowsPerBlock = int(std::max<int64_t>(kTileBytes / rowBytes / wide, 1) * wide);
  const auto threadsPerRow = int(std::min<int64_t>(
      nextPowerOfTwo(ceilDiv(rows.length, size == 1 ? kScalarsPerThread : size)), kWarpSize));
  auto *kernel = withFloatType(problem.type, [&](auto type) {
    constexpr NormType kType = decltype(type)::value;
    return size == 1 ? shortRowsKernel<kType, 1> : shortRowsKernel<kType, vectorSize(kType)>;
  });
  LaunchShape shape{ceilDiv(rows.count, rowsPerBlock), kBlockSize,
                    rowsPerBlock * rowBytes + rows.length * sizeof(float)};
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, shape, arguments.stream,
           ShortRowsParameters{{problem, arguments}, rows, rowsPerBlock, threadsPerRow});
  };
  return {join("l2_normalize_short_rows_x", size), run};
}

} // namespace normrt::cuda
