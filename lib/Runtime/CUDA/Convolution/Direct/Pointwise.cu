// A warp multiplies 32 pixels by 32 filters on the tensor cores, straight from global memory.
//
// A product does not care in which order it meets the input channels, or which filter is which of
// its columns. So each thread loads and stores 16 bytes of neighbouring channels, and nothing is
// shuffled or staged. Where tiles are few, several warps share one's input channels.
#include "CUDA/Activation.cuh"
#include "CUDA/Convolution/Direct/Kernels.h"
#include "CUDA/Divisor.h"
#include "CUDA/Vectors.cuh"
#include "Target/Times.h"

namespace normrt::cuda {
namespace {

constexpr int kTile = normtarget::kPointwiseTile, kVector = 8, kPixelsPerThread = 4,
              kWarps = kBlockSize / kWarpSize;

struct PointwiseParameters {
  int64_t pixels, inputPitch, outputPitch;
  int inputChannels, outputChannels;
  /// A power of two.
  int warpsPerTile;
  Divisor tilesAcross;
  Activation activation;
  float finalSlope;
};

/// Adds [16 x 8] times [8 x 8]. Lane 4 g + t gives places 2 t and 2 t + 1 of the rows g (`upper`)
/// and g + 8 (`lower`) and of column g. It gets those two columns of those two rows, from `at`.
template <NormType Type>
__device__ __forceinline__ void multiplyAdd(uint32_t upper, uint32_t lower, uint32_t column,
                                            float (&upperSums)[kVector],
                                            float (&lowerSums)[kVector], int at) {
#define NORM_MULTIPLY_ADD(type)                                                                    \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type ".f32 "                       \
               "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"                               \
               : "+f"(upperSums[at]), "+f"(upperSums[at + 1]), "+f"(lowerSums[at]),                \
                 "+f"(lowerSums[at + 1])                                                           \
               : "r"(upper), "r"(lower), "r"(column))
  if constexpr (Type == NORM_F16)
    NORM_MULTIPLY_ADD("f16");
#if __CUDA_ARCH__ >= 800
  else
    NORM_MULTIPLY_ADD("bf16");
#endif
#undef NORM_MULTIPLY_ADD
}

using Sums = float[kPixelsPerThread][kVector];

template <NormType Type>
__device__ __forceinline__ void addProducts(const Pack<Type, kVector> (&values)[kPixelsPerThread],
                                            const Pack<Type, kVector> (&weights)[kVector / 2],
                                            Sums &sums) {
#pragma unroll
  for (int word = 0; word < Pack<Type, kVector>::kWords; ++word)
#pragma unroll
    for (int slot = 0; slot < kPixelsPerThread; slot += 2)
#pragma unroll
      for (int product = 0; product < kVector / 2; ++product)
        multiplyAdd<Type>(values[slot].words[word], values[slot + 1].words[word],
                          weights[product].words[word], sums[slot], sums[slot + 1], 2 * product);
}

/// Adds the sums of a tile's other warps to those of its first.
__device__ __forceinline__ void gatherSums(int warpsPerTile, bool isFirst, Sums &sums) {
  extern __shared__ float posted[];
#pragma unroll
  for (int index = 0; index < kPixelsPerThread * kVector; ++index)
    posted[index * kBlockSize + threadIdx.x] = sums[index / kVector][index % kVector];
  __syncthreads();
  for (int other = 1; isFirst && other < warpsPerTile; ++other)
#pragma unroll
    for (int index = 0; index < kPixelsPerThread * kVector; ++index)
      sums[index / kVector][index % kVector] +=
          posted[index * kBlockSize + threadIdx.x + other * kWarpSize];
}

template <NormType Type>
__device__ __forceinline__ void
finish(const PointwiseParameters &p, const Pack<NORM_F32, kVector> &offsets, bool hasResidual,
       const Pack<Type, kVector> (&residuals)[kPixelsPerThread], Sums &sums) {
  // All at once: each choice of a function jumps over code that the cache has yet to fetch.
  float values[kPixelsPerThread * kVector];
#pragma unroll
  for (int index = 0; index < kPixelsPerThread * kVector; ++index)
    values[index] = sums[index / kVector][index % kVector] + offsets.number(index % kVector);
  activate(p.activation, values);
  if (hasResidual) {
#pragma unroll
    for (int index = 0; index < kPixelsPerThread * kVector; ++index)
      values[index] += residuals[index / kVector].number(index % kVector);
    activateLeaky(p.finalSlope, values);
  }
#pragma unroll
  for (int index = 0; index < kPixelsPerThread * kVector; ++index)
    sums[index / kVector][index % kVector] = values[index];
}

template <NormType Type>
__global__ __launch_bounds__(kBlockSize,
                             2) void pointwiseKernel(const __grid_constant__ PointwiseParameters p,
                                                     const void *input, const void *filter,
                                                     const void *bias, const void *residual,
                                                     void *output) {
  using Vector = Pack<Type, kVector>;
  letNextKernelStart();
  const int warp = int(threadIdx.x) / kWarpSize, part = warp % p.warpsPerTile;
  const int group = int(threadIdx.x) % kWarpSize / 4, quarter = int(threadIdx.x) % 4;
  int64_t tile = int64_t(blockIdx.x) * (kWarps / p.warpsPerTile) + warp / p.warpsPerTile;
  const int firstChannel = int(p.tilesAcross.peel(tile)) * kTile;
  const int channel = firstChannel + quarter * kVector;
  auto pixel = [&](int slot) { return tile * kTile + slot * 8 + group; };

  // Past the tensor's edge the last pixel and filter stand in, and their sums are dropped. Column c
  // of product j is channel 8 (c / 2) + 2 j + c % 2, so a thread's eight sums are neighbours.
  int64_t pixelStarts[kPixelsPerThread], filterStarts[kVector / 2];
#pragma unroll
  for (int slot = 0; slot < kPixelsPerThread; ++slot)
    pixelStarts[slot] = min(pixel(slot), p.pixels - 1) * p.inputPitch;
#pragma unroll
  for (int product = 0; product < kVector / 2; ++product)
    filterStarts[product] =
        int64_t{p.inputChannels} *
        min(firstChannel + group / 2 * kVector + 2 * product + group % 2, p.outputChannels - 1);
  awaitEarlierKernels();

  Pack<NORM_F32, kVector> offsets{};
  if (bias && channel < p.outputChannels)
    offsets = Pack<NORM_F32, kVector>::load(bias, channel);
  Sums sums{};
#pragma unroll 1
  for (int step = part * kTile; step < p.inputChannels; step += p.warpsPerTile * kTile) {
    const int place = step + quarter * kVector;
    Vector values[kPixelsPerThread]{}, weights[kVector / 2]{};
    if (place < p.inputChannels) {
#pragma unroll
      for (int slot = 0; slot < kPixelsPerThread; ++slot)
        values[slot] = Vector::load(input, pixelStarts[slot] + place);
#pragma unroll
      for (int product = 0; product < kVector / 2; ++product)
        weights[product] = Vector::load(filter, filterStarts[product] + place);
    }
    addProducts(values, weights, sums);
  }
  if (p.warpsPerTile > 1)
    gatherSums(p.warpsPerTile, part == 0, sums);
  if (part > 0 || channel >= p.outputChannels)
    return;

  Vector residuals[kPixelsPerThread]{};
#pragma unroll
  for (int slot = 0; slot < kPixelsPerThread; ++slot)
    if (residual)
      residuals[slot] =
          Vector::load(residual, min(pixel(slot), p.pixels - 1) * p.outputChannels + channel);
  finish(p, offsets, residual != nullptr, residuals, sums);
#pragma unroll
  for (int slot = 0; slot < kPixelsPerThread; ++slot)
    if (pixel(slot) < p.pixels)
      Vector::round({Type}, sums[slot]).store(output, pixel(slot) * p.outputPitch + channel);
}

} // namespace

Kernel pointwiseConvolution(const DirectProblem &problem, int multiprocessors) {
  PointwiseParameters p{problem.outputPixels(),
                        problem.inputPitch,
                        problem.outputPitch,
                        int(problem.inputChannels),
                        int(problem.outputChannels),
                        1,
                        Divisor(ceilDiv(problem.outputChannels, kTile)),
                        problem.activation,
                        problem.finalSlope};
  const int64_t tiles = ceilDiv(p.pixels, kTile) * p.tilesAcross.value;
  while (p.warpsPerTile < kWarps && p.warpsPerTile * kTile < p.inputChannels &&
         tiles * p.warpsPerTile <= int64_t{kWarps} * multiprocessors)
    p.warpsPerTile *= 2;
  const LaunchShape shape{ceilDiv(tiles * p.warpsPerTile, kWarps), kBlockSize,
                          p.warpsPerTile > 1 ? sizeof(Sums) * kBlockSize : 0};
  auto *kernel = problem.type == NORM_F16 ? pointwiseKernel<NORM_F16> : pointwiseKernel<NORM_BF16>;
  auto run = [=, hasBias = problem.hasBias,
              hasResidual = problem.hasResidual](const KernelArguments &arguments) {
    launch(kernel, shape.early(), arguments.stream, p, arguments.inputs[0], arguments.inputs[1],
           hasBias ? arguments.inputs[2] : nullptr,
           hasResidual ? arguments.inputs[hasBias ? 3 : 2] : nullptr, arguments.outputs[0]);
  };
  return {join("pointwise_", p.warpsPerTile, 'w'), run};
}

} // namespace normrt::cuda
