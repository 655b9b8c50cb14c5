// A block pools some channels and bins of one box. Neighbouring threads take neighbouring channels,
// so they walk the same pixels together. A linear result goes through shared memory, which turns it.
#include "CUDA/CudaBackend.h"
#include "CUDA/Divisor.h"
#include "CUDA/Vectors.cuh"
#include "RoiBins.h"

namespace normrt::cuda {
namespace {

constexpr int kMaxBinsPerBlock = 64;

struct RoiParameters {
  RoiPoolProblem problem;
  /// The threads that share a bin, a power of two.
  int width;
  int binsPerBlock;
  Divisor channelChunks, binChunks, pooledWidth, lanes;
  const void *input;
  const float *boxes;
  void *output, *argmax;
};

/// The first maximum of each of a thread's channels.
template <NormType Type, int Size> struct Maxima {
  using Vector = Pack<Type, Size>;

  /// Visits the bin in row-major order, with several loads in flight.
  template <class Body>
  __device__ __forceinline__ static void forEachPixel(const RoiPoolProblem &problem, const char *map, BinRange rows,
                                                      BinRange columns, Body body) {
    constexpr int kAhead = 4;
    const int width = int(columns.end - columns.begin);
    const int64_t pixelBytes = problem.input.lanes * elementBytes(Type), gap = problem.width - width;
    int64_t pixel = rows.begin * problem.width + columns.begin;
    const int64_t end = width > 0 ? rows.end * problem.width : 0;
    for (int left = width; pixel < end;) {
      Vector vectors[kAhead];
      int32_t pixels[kAhead];
#pragma unroll
      for (int slot = 0; slot < kAhead; ++slot) {
        // Meeting a pixel again changes no maximum.
        vectors[slot] = slot == 0 || pixel < end ? Vector::load(map + pixel * pixelBytes, 0) : vectors[0];
        pixels[slot] = int32_t(pixel);
        const bool endsRow = --left == 0;
        pixel += endsRow ? gap + 1 : 1;
        left = endsRow ? width : left;
      }
#pragma unroll
      for (int slot = 0; slot < kAhead; ++slot)
        body(vectors[slot], pixels[slot]);
    }
  }

  __device__ __forceinline__ Maxima(const RoiPoolProblem &problem, const char *map, BinRange rows, BinRange columns) {
#pragma unroll
    for (int index = 0; index < Size; ++index) {
      best[index] = -INFINITY;
      where[index] = -1;
    }
    forEachPixel(problem, map, rows, columns, [&](const Vector &vector, int32_t pixel) {
#pragma unroll
      for (int index = 0; index < Size; ++index) {
        float value = vector.number(index);
        where[index] = value > best[index] ? pixel : where[index];
        // Unlike fmaxf, a comparison keeps the first of two zeros that differ in sign.
        best[index] = Type == NORM_I8 ? fmaxf(value, best[index]) : value > best[index] ? value : best[index];
      }
    });
    uint32_t unset = 0;
#pragma unroll
    for (int index = 0; index < Size; ++index)
      unset |= best[index] == -INFINITY ? 1U << index : 0;
    if (unset != 0)
      settle(problem, map, rows, columns, unset);
  }

  /// Tells a bin whose maximum is minus infinity from one that is empty or all NaN.
  __device__ __forceinline__ void settle(const RoiPoolProblem &problem, const char *map, BinRange rows, BinRange columns,
                                         uint32_t unset) {
    if constexpr (Type != NORM_I8)
      forEachPixel(problem, map, rows, columns, [&](const Vector &vector, int32_t pixel) {
#pragma unroll
        for (int index = 0; index < Size; ++index)
          if ((unset >> index & 1) != 0 && vector.number(index) == -INFINITY) {
            where[index] = pixel;
            unset &= ~(1U << index);
          }
      });
#pragma unroll
    for (int index = 0; index < Size; ++index)
      if ((unset >> index & 1) != 0)
        best[index] = Type == NORM_I8 ? Vector::kCodeBias + problem.encoding.zeroPoint : 0;
  }

  __device__ __forceinline__ Vector packed() const {
    if constexpr (Type != NORM_I8)
      return Vector::round({}, best);
    Vector vector{};
#pragma unroll
    for (int index = 0; index < Size; ++index)
      vector.insertBits(index, (__float_as_uint(best[index]) ^ 0x80) & 0xff);
    return vector;
  }

  float best[Size];
  int32_t where[Size];
};

/// The part of a linear result that a block computes, as [channel][bin].
struct Tile {
  template <NormType Type> __device__ __forceinline__ void write(void *result, const void *shared) const {
    constexpr int kSize = NORM_ALIGNMENT / elementBytes(Type);
    const int count = channels * bins;
    if (bins == plane && start % kSize == 0 && count % kSize == 0) {
      for (int vector = threadIdx.x; vector < count / kSize; vector += kBlockSize)
        __stcs(static_cast<uint4 *>(result) + start / kSize + vector, static_cast<const uint4 *>(shared)[vector]);
      return;
    }
    for (int element = threadIdx.x; element < count; element += kBlockSize)
      Pack<Type, 1>::load(shared, element).store(result, start + element / bins * plane + element % bins);
  }

  int64_t start, plane;
  int channels, bins;
};

template <NormType Type, int Size, bool WithArgmax>
__global__ __launch_bounds__(kBlockSize, 4) void roiPoolKernel(const __grid_constant__ RoiParameters p) {
  extern __shared__ __align__(16) char values[];
  const RoiPoolProblem &problem = p.problem;
  const Geometry &input = problem.input, &output = problem.output;
  const int chunk = p.width * Size, ownChannel = (threadIdx.x & (p.width - 1)) * Size;
  auto *positions = reinterpret_cast<int32_t *>(values + roundUp(chunk * p.binsPerBlock * elementBytes(Type), NORM_ALIGNMENT));

  int64_t box = blockIdx.x;
  const int64_t firstChannel = p.channelChunks.peel(box) * chunk, firstBin = p.binChunks.peel(box) * p.binsPerBlock;
  const Tile tile{(box * input.channels + firstChannel) * output.plane + firstBin, output.plane,
                  int(clampIndex(input.channels - firstChannel, 0, chunk)),
                  int(clampIndex(output.plane - firstBin, 0, p.binsPerBlock))};
  const int64_t channel = firstChannel + ownChannel;
  int64_t block = channel;
  const int64_t lane = p.lanes.peel(block);
  const Roi roi = decodeRoi(problem, p.boxes, box);
  const char *map = static_cast<const char *>(p.input) +
                    ((roi.image * input.blocks + block) * input.slabSize() + lane) * elementBytes(Type);

  const int bins = channel < output.paddedChannels() ? tile.bins : 0;
#pragma unroll 1
  for (int bin = threadIdx.x / p.width; bin < bins; bin += kBlockSize / p.width) {
    int64_t row = firstBin + bin, column = p.pooledWidth.peel(row);
    const Maxima<Type, Size> maxima(problem, map, roi.rows.bin(row, problem.height),
                                                roi.columns.bin(column, problem.width));
    const Pack<Type, Size> result = maxima.packed();
    if (output.lanes > 1)
      (result & Pack<Type, Size>::mask(paddingFrom(channel, input.channels)))
          .store(p.output, ((box * output.blocks + block) * output.plane + firstBin + bin) * output.lanes + lane);
#pragma unroll
    for (int index = 0; index < Size; ++index) {
      const int element = (ownChannel + index) * tile.bins + bin;
      if (output.lanes == 1)
        Pack<Type, 1>{{result.bits(index)}}.store(values, element);
      if constexpr (WithArgmax)
        positions[element] = maxima.where[index];
    }
  }
  __syncthreads();
  if (output.lanes == 1)
    tile.write<Type>(p.output, values);
  if constexpr (WithArgmax)
    tile.write<NORM_F32>(p.argmax, positions);
}

} // namespace

Kernel CudaBackend::roiPool(const RoiPoolProblem &problem) const {
  const NormType type = problem.encoding.type;
  const int64_t lanes = problem.input.lanes, channels = problem.output.paddedChannels();
  const int size = lanes % vectorSize(type) == 0 ? vectorSize(type) : lanes % 4 == 0 ? 4 : 1;
  const int64_t bins = problem.output.plane, binChunks = ceilDiv(bins, kMaxBinsPerBlock);
  // The argmax doubles the tile, and in a linear map it is the bins that are neighbours.
  const int widest = lanes == 1 ? 4 : problem.hasArgmax ? 8 : kWarpSize;
  const auto width = int(std::min<int64_t>(nextPowerOfTwo(ceilDiv(channels, size)), widest));
  const RoiParameters fixed{problem, width, int(ceilDiv(bins, binChunks)), Divisor(ceilDiv(channels, int64_t{width} * size)),
                            Divisor(binChunks), Divisor(problem.pooledWidth), Divisor(lanes)};
  const int64_t tile = int64_t{width} * size * fixed.binsPerBlock;
  const LaunchShape shape{problem.boxes * binChunks * fixed.channelChunks.value, kBlockSize,
                          roundUp(tile * elementBytes(type), NORM_ALIGNMENT) + (problem.hasArgmax ? tile * sizeof(int32_t) : 0)};
  auto *kernel = withType(type, [&](auto typeTag) {
    constexpr NormType kType = decltype(typeTag)::value;
    return withConstant<vectorSize(kType), 4, 1>(size, [&](auto sizeTag) {
      constexpr int kSize = decltype(sizeTag)::value;
      return problem.hasArgmax ? roiPoolKernel<kType, kSize, true> : roiPoolKernel<kType, kSize, false>;
    });
  });
  auto run = [=](const KernelArguments &arguments) {
    RoiParameters parameters = fixed;
    parameters.input = arguments.inputs[0];
    parameters.boxes = static_cast<const float *>(arguments.inputs[1]);
    parameters.output = arguments.outputs[0];
    parameters.argmax = fixed.problem.hasArgmax ? arguments.outputs[1] : nullptr;
    launch(kernel, shape, arguments.stream, parameters);
  };
  return {join("roi_pool_x", size), run};
}

} // namespace normrt::cuda
