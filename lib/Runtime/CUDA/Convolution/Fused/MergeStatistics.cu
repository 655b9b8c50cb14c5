#include "CUDA/Convolution/Fused/Kernels.h"
#include "CUDA/Extremes.cuh"
#include "CUDA/InstanceNorm/Parts.cuh"

#include <cmath>

namespace normrt::cuda {
namespace {

struct MergeParameters {
  InstanceNormProblem problem;
  SmallDivisor groups, unitsPerBlock;
  int unitsPerSample, pitch, warps;
  /// A channel has this power of two of threads.
  int threadBits;
  double share;
  /// Any further blocks merge these.
  int blocks;
  ExtremesPieces pieces;
};

__device__ double2 sumBlock(double2 sums) {
  __shared__ double2 perWarp[kBlockSize / kWarpSize];
  sums = sumAcross(sums, kWarpSize);
  if (threadIdx.x % kWarpSize == 0)
    perWarp[threadIdx.x / kWarpSize] = sums;
  __syncthreads();
  sums = {};
#pragma unroll
  for (double2 part : perWarp)
    sums.x += part.x, sums.y += part.y;
  return sums;
}

/// A block for each group of each sample, with this many loads in flight in each thread.
template <int Ahead>
__global__ __launch_bounds__(kBlockSize) void mergeKernel(const __grid_constant__ MergeParameters p,
                                                          const PartialStatistics *partials,
                                                          const void *scales, const void *biases,
                                                          ChannelAffine *affines,
                                                          const Extremes *partialExtremes,
                                                          Extremes *extremes) {
  if (blockIdx.x >= p.blocks)
    return mergePieces(p.pieces, blockIdx.x - p.blocks, partialExtremes, extremes);
  const InstanceNormProblem &problem = p.problem;
  const int size = int(problem.channelsPerGroup);
  int sample = blockIdx.x;
  const int firstChannel = p.groups.peel(sample) * size;
  const int firstRank = p.unitsPerBlock.quotient(sample * p.unitsPerSample);
  const int ranks = p.unitsPerBlock.quotient((sample + 1) * p.unitsPerSample - 1) - firstRank + 1;
  partials += int64_t{firstChannel} * p.pitch + (firstRank + sample) * p.warps;
  letNextKernelStart();
  awaitEarlierKernels();
  // Fetched now, so that nothing waits for memory after the sums.
  const int early = firstChannel + min(int(threadIdx.x), size - 1);
  Parameter scale(problem.scaleType, scales, early), bias(problem.biasType, biases, early);

  // A tile's first warp always has a pixel.
  const double pivot = partials[0].mean;
  double2 sums{};
  // A wide layer has few entries for each channel, so then the threads take several channels at
  // once.
  const int entries = ranks * p.warps, threads = 1 << p.threadBits;
  for (int channel = threadIdx.x >> p.threadBits; channel < size;
       channel += kBlockSize >> p.threadBits)
    for (int first = threadIdx.x & (threads - 1); first < entries; first += Ahead * threads) {
      PartialStatistics parts[Ahead]{};
#pragma unroll
      for (int ahead = 0; ahead < Ahead; ++ahead)
        if (first + ahead * threads < entries)
          parts[ahead] = partials[channel * p.pitch + first + ahead * threads];
#pragma unroll
      for (const PartialStatistics &part : parts) {
        const double distance = part.mean - pivot;
        sums.x += part.count * distance;
        sums.y += part.spread + part.count * distance * distance;
      }
    }
  sums = sumBlock(sums);

  const double shift = sums.x * p.share, variance = sums.y * p.share - shift * shift;
  const auto nearest = float(pivot + shift), rest = float(pivot + shift - nearest);
  for (int channel = firstChannel + threadIdx.x; channel < firstChannel + size;
       channel += kBlockSize) {
    if (channel != early)
      scale = {problem.scaleType, scales, channel}, bias = {problem.biasType, biases, channel};
    affines[sample * problem.geometry.channels + channel] =
        normAffine(nearest, rest, float(variance) + rest * rest, 1, problem.epsilon,
                   scale.value(problem.scaleType), bias.value(problem.biasType));
  }
}

} // namespace

Kernel mergeStatistics(const normtarget::ConvolutionTiling &tiling, const ProductLoop &loop,
                       const InstanceNormProblem &problem,
                       const std::optional<ExtremesPieces> &pieces) {
  const Geometry &geometry = problem.geometry;
  const int64_t groups = geometry.channels / problem.channelsPerGroup;
  const int threadBits =
      std::ilogb(kBlockSize) - std::ilogb(std::min<int64_t>(problem.channelsPerGroup, kWarpSize));
  auto *kernel = problem.channelsPerGroup == 1 ? mergeKernel<5> : mergeKernel<18>;
  const MergeParameters parameters{problem,
                                   SmallDivisor(groups),
                                   SmallDivisor(tiling.unitsPerBlock),
                                   int(tiling.units / geometry.batch),
                                   statisticsPitch(tiling, loop, geometry.batch),
                                   loop.warps,
                                   threadBits,
                                   1 / double(problem.channelsPerGroup * geometry.plane),
                                   int(geometry.batch * groups),
                                   pieces.value_or(ExtremesPieces{})};
  auto run = [=, blocks = geometry.batch *
                          (groups + parameters.pieces.channels)](const KernelArguments &arguments) {
    launch(kernel, LaunchShape{blocks}.early(), arguments.stream, parameters,
           static_cast<const PartialStatistics *>(arguments.inputs[0]), arguments.inputs[1],
           arguments.inputs[2], static_cast<ChannelAffine *>(arguments.outputs[0]),
           static_cast<const Extremes *>(pieces ? arguments.inputs[3] : nullptr),
           static_cast<Extremes *>(pieces ? arguments.outputs[1] : nullptr));
  };
  return {"merge_statistics", run};
}

} // namespace normrt::cuda
