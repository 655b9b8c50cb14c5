// A block takes a band of columns through all the slabs of a sample. Its slices of threads take
// turns at the slabs, and keep the first few in registers.
#include "CUDA/L2Normalize/Parts.cuh"

namespace normrt::cuda {
namespace {

constexpr int kMaxThreads = 512, kHeld = 8;

struct ColumnsParameters {
  L2Operands operands;
  /// Powers of two. The width counts threads.
  int width, slices;
  Divisor bands;
};

/// A thread's columns are one vector if the slabs are `Aligned`. Otherwise they are a band's width
/// apart, so that a warp's single elements are neighbours.
template <NormType Type, bool Aligned> class Band {
  static constexpr int kSize = vectorSize(Type);
  using Vector = Pack<Type, kSize>;
  using Element = Pack<Type, 1>;

public:
  __device__ explicit Band(const ColumnsParameters &p)
      : p(p), geometry(p.operands.problem.geometry), slice(threadIdx.x / p.width) {
    int64_t sample = blockIdx.x, firstColumn = p.bands.peel(sample) * p.width * kSize;
    origin = sample * geometry.blocks * geometry.slabSize() + firstColumn;
    columns = int(clampIndex(geometry.slabSize() - firstColumn, 0, p.width * kSize));
  }

  __device__ __forceinline__ void run() const {
    Vector held[kHeld];
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot)
      if (int64_t block = slice + slot * p.slices; block < geometry.blocks)
        held[slot] = load(block);
    float sums[kSize]{};
    forEachSlab(held, [&](int64_t block, const Vector &vector) {
#pragma unroll
      for (int index = 0; index < kSize; ++index)
        if (geometry.lanes == 1 || p.operands.isChannel(channel(block, index)))
          sums[index] = fmaf(vector.number(index), vector.number(index), sums[index]);
    });
    turnIntoFactors(sums);
    forEachSlab(held, [&](int64_t block, const Vector &vector) { store(block, scaled(block, vector, sums)); });
  }

private:
  __device__ int column(int index) const {
    const int thread = threadIdx.x & (p.width - 1);
    return Aligned ? thread * kSize + index : thread + index * p.width;
  }
  __device__ int64_t channel(int64_t block, int index) const {
    return block * geometry.lanes + (column(index) & (int(geometry.lanes) - 1));
  }

  __device__ __forceinline__ Vector load(int64_t block) const {
    const int64_t start = origin + block * geometry.slabSize();
    Vector vector{};
    if constexpr (!Aligned) {
#pragma unroll
      for (int index = 0; index < kSize; ++index)
        vector.insertBits(index, Element::load(p.operands.input, start + min(column(index), columns - 1)).words[0]);
    } else if (column(0) < columns) {
      vector = Vector::load(p.operands.input, start + column(0));
    }
    return vector;
  }

  __device__ __forceinline__ void store(int64_t block, const Vector &vector) const {
    const int64_t start = origin + block * geometry.slabSize();
    if constexpr (Aligned) {
      if (column(0) < columns)
        vector.store(p.operands.output, start + column(0));
    } else {
#pragma unroll
      for (int index = 0; index < kSize; ++index)
        if (column(index) < columns)
          Element{{vector.bits(index)}}.store(p.operands.output, start + column(index));
    }
  }

  template <class Body> __device__ __forceinline__ void forEachSlab(const Vector (&held)[kHeld], Body body) const {
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot) {
      if (slice + slot * p.slices >= geometry.blocks)
        return;
      body(slice + slot * p.slices, held[slot]);
    }
#pragma unroll 2
    for (int64_t block = slice + kHeld * p.slices; block < geometry.blocks; block += p.slices)
      body(block, load(block));
  }

  __device__ __forceinline__ Vector scaled(int64_t block, const Vector &vector, const float (&factors)[kSize]) const {
    float values[kSize];
    if (geometry.lanes == 1) {
      const float weight = p.operands.weight(block);
#pragma unroll
      for (int index = 0; index < kSize; ++index)
        values[index] = vector.number(index) * factors[index] * weight;
    } else {
#pragma unroll
      for (int index = 0; index < kSize; ++index) {
        float value = vector.number(index) * factors[index] * p.operands.weight(channel(block, index));
        values[index] = p.operands.isChannel(channel(block, index)) ? value : 0;
      }
    }
    return Vector::round({}, values);
  }

  /// Adds up the slices, and the lanes of each pixel.
  __device__ __forceinline__ void turnIntoFactors(float (&sums)[kSize]) const {
    const int lanes = int(geometry.lanes), bandColumns = p.width * kSize;
    if (p.slices == 1 && lanes == 1) {
#pragma unroll
      for (float &sum : sums)
        sum = p.operands.factor(sum);
      return;
    }
    __shared__ __align__(16) float partials[kMaxThreads * kSize];
    for (int distance = p.width; distance < kWarpSize; distance *= 2)
#pragma unroll
      for (float &sum : sums)
        sum += __shfl_xor_sync(~0U, sum, distance);
    const int rowThreads = max(p.width, kWarpSize), rows = blockDim.x / rowThreads;
    if (int(threadIdx.x % kWarpSize) < p.width)
#pragma unroll
      for (int index = 0; index < kSize; ++index)
        partials[threadIdx.x / rowThreads * bandColumns + column(index)] = sums[index];
    __syncthreads();
    for (int first = threadIdx.x * lanes; first < bandColumns; first += blockDim.x * lanes) {
      float total = 0;
      for (int lane = 0; lane < lanes; ++lane)
#pragma unroll 4
        for (int row = 0; row < rows; ++row)
          total += partials[row * bandColumns + first + ((lane + threadIdx.x) & (lanes - 1))];
      partials[first] = p.operands.factor(total);
    }
    __syncthreads();
#pragma unroll
    for (int index = 0; index < kSize; ++index)
      sums[index] = partials[column(index) & -lanes];
  }

  const ColumnsParameters &p;
  const Geometry &geometry;
  const int slice;
  int64_t origin;
  /// Those of the band that are inside the slab.
  int columns;
};

template <NormType Type, bool Aligned>
__global__ __launch_bounds__(kMaxThreads, 2) void columnsKernel(const __grid_constant__ ColumnsParameters p) {
  Band<Type, Aligned>(p).run();
}

} // namespace

Kernel columnsL2(const L2NormalizeProblem &problem, const DeviceLimits &limits) {
  const Geometry &geometry = problem.geometry;
  const int size = vectorSize(problem.type);
  const bool isAligned = geometry.slabSize() % size == 0;
  int width = isAligned ? 8 : kWarpSize;
  const auto slices = int(std::min<int64_t>(nextPowerOfTwo(ceilDiv(geometry.blocks, kHeld)), kMaxThreads / width));
  width = std::max(width, kBlockSize / slices);
  auto countBands = [&] { return ceilDiv(geometry.slabSize(), int64_t{width} * size); };
  // A small tensor is spread thinly, so that more multiprocessors fetch it.
  while (geometry.batch * countBands() < limits.multiprocessors / 2 && width > 4 && width * size > geometry.lanes &&
         width * slices > kWarpSize)
    width /= 2;
  auto *kernel = withFloatType(problem.type, [&](auto type) {
    return isAligned ? columnsKernel<decltype(type)::value, true> : columnsKernel<decltype(type)::value, false>;
  });
  auto run = [=, bands = Divisor(countBands())](const KernelArguments &arguments) {
    launch(kernel, {geometry.batch * bands.value, width * slices}, arguments.stream,
           ColumnsParameters{{problem, arguments}, width, slices, bands});
  };
  return {join("l2_normalize_columns_x", isAligned ? size : 1), run};
}

} // namespace normrt::cuda
