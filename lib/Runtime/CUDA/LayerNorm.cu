// A team of threads takes a row: its mean about the first element, then its variance about that.
#include "CUDA/CudaBackend.h"
#include "CUDA/Vectors.cuh"
#include "CUDA/WarpSum.cuh"

namespace normrt::cuda {
namespace {

constexpr int kHeldVectors = 4;

/// `threads` is a power of two. The whole block calls it.
__device__ __forceinline__ float sumOfTeam(float value, int threads, float *ofWarps) {
  value = sumAcross(value, min(threads, kWarpSize));
  if (threads <= kWarpSize)
    return value;
  if (threadIdx.x % kWarpSize == 0)
    ofWarps[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  const int warps = threads / kWarpSize;
  return sumAcross(ofWarps[threadIdx.x / threads * warps + threadIdx.x % warps], warps);
}

/// With `IsHeld` the row stays in registers. Otherwise each pass reads it again, from the cache.
template <NormType Type, int Size, bool IsHeld>
__global__ __launch_bounds__(kBlockSize) void layerNormKernel(LayerNormProblem p, int threads,
                                                              const void *input, const void *scale,
                                                              const void *bias, void *output) {
  using Vector = Pack<Type, Size>;
  using Parameters = Pack<NORM_F32, Size>;
  using Index = std::conditional_t<IsHeld, int, int64_t>;
  __shared__ float sums[kBlockSize / kWarpSize], squares[kBlockSize / kWarpSize];
  letNextKernelStart();
  const int64_t row = (int64_t(blockIdx.x) * kBlockSize + threadIdx.x) >> (__ffs(threads) - 1);
  // Threads past the last row go along, with nothing to do, for the sums' sake.
  const Index first = (threadIdx.x & (threads - 1)) * Size, end = row < p.rows ? p.length : 0;
  const int64_t start = row * p.length;
  awaitEarlierKernels();
  const float pivot = end > 0 ? Pack<Type, 1>::load(input, start).number(0) : 0;
  Vector held[kHeldVectors];
  auto forEachVector = [&](auto body) {
    if constexpr (IsHeld) {
#pragma unroll
      for (int slot = 0; slot < kHeldVectors; ++slot)
        if (const Index column = first + slot * threads * Size; column < end)
          body(held[slot], column);
    } else {
      for (Index column = first; column < end; column += threads * Size) {
        Vector vector = Vector::load(input, start + column);
        body(vector, column);
      }
    }
  };
  if constexpr (IsHeld)
    forEachVector(
        [&](Vector &vector, Index column) { vector = Vector::load(input, start + column); });
  auto meanOf = [&](float *ofWarps, auto term) {
    float total = 0;
    forEachVector([&](const Vector &vector, Index) {
      float part = 0;
#pragma unroll
      for (int index = 0; index < Size; ++index)
        part += term(vector.number(index) - pivot);
      total += part;
    });
    return sumOfTeam(total, threads, ofWarps) / float(p.length);
  };
  const float mean = meanOf(sums, [](float x) { return x; });
  const float spread =
      meanOf(squares, [&](float x) { return (x - mean) * (x - mean); }) + p.epsilon;
  const float gain = spread == 0 ? 0 : rsqrtf(spread);
  // The first element may be overwritten only after all have read it.
  __syncwarp();
  forEachVector([&](const Vector &vector, Index column) {
    const Parameters scales = Parameters::load(scale, column),
                     biases = Parameters::load(bias, column);
    float values[Size];
#pragma unroll
    for (int index = 0; index < Size; ++index)
      values[index] = (vector.number(index) - pivot - mean) * gain * scales.number(index) +
                      biases.number(index);
    Vector::round({}, values).store(output, start + column);
  });
}

} // namespace

Kernel CudaBackend::layerNorm(const LayerNormProblem &problem) const {
  const int wide = vectorSize(problem.type), size = problem.length % wide == 0 ? wide : 1;
  const int64_t vectors = problem.length / size;
  const bool isHeld = size > 1 && vectors <= int64_t{kBlockSize} * kHeldVectors;
  auto threads = int(std::min<int64_t>(nextPowerOfTwo(ceilDiv(vectors, kHeldVectors)), kBlockSize));
  // Few rows are spread over more threads.
  while (threads < std::min<int64_t>(vectors, kBlockSize) &&
         problem.rows * threads < int64_t{2} * kBlockSize * hardware.multiprocessors)
    threads *= 2;
  auto *kernel = withFloatType(problem.type, [&](auto type) {
    constexpr NormType kType = decltype(type)::value;
    return isHeld     ? layerNormKernel<kType, vectorSize(kType), true>
           : size > 1 ? layerNormKernel<kType, vectorSize(kType), false>
                      : layerNormKernel<kType, 1, false>;
  });
  const LaunchShape shape{ceilDiv(problem.rows * threads, kBlockSize)};
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, shape.early(), arguments.stream, problem, threads, arguments.inputs[0],
           arguments.inputs[1], arguments.inputs[2], arguments.outputs[0]);
  };
  return {join("layer_norm_", isHeld ? "held_x" : "x", size), run};
}

} // namespace normrt::cuda
