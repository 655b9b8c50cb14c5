// Ends a convolution whose sums were split between blocks. A block here takes four channels of a
// whole sample, so it also has their statistics.
#include "CUDA/Convolution/Fused/Statistics.cuh"
#include "CUDA/Extremes.cuh"
#include "CUDA/InstanceNorm/Parts.cuh"

#include <algorithm>

namespace normrt::cuda {
namespace {

constexpr int kChannels = 4, kMostThreads = 512, kLoads = 16;
using Quad = Pack<NORM_F32, kChannels>;

struct SplitParameters : SplitProblem {
  const void *sums, *bias, *residual, *normScale, *normBias;
  void *output;
  ChannelAffine *affines;
  Extremes *extremes;
};

/// For pixels a block apart.
template <int Pixels>
__device__ __forceinline__ void addUp(const SplitParameters &p, int firstPixel,
                                      float (&values)[Pixels][kChannels]) {
  const int64_t partSize = int64_t{gridDim.x} * p.plane;
  const Quad *own = static_cast<const Quad *>(p.sums) + int64_t{blockIdx.x} * p.plane + firstPixel;
#pragma unroll 1
  for (int first = 0; first < p.parts;
       first += kLoads / Pixels, own += kLoads / Pixels * partSize) {
    Quad loaded[kLoads]{};
#pragma unroll
    for (int load = 0; load < kLoads; ++load)
      if (const int ahead = load % Pixels * blockDim.x;
          first + load / Pixels < p.parts && firstPixel + ahead < p.plane)
        loaded[load] = own[load / Pixels * partSize + ahead];
#pragma unroll
    for (int index = 0; index < kLoads * kChannels; ++index)
      values[index / kChannels % Pixels][index % kChannels] +=
          loaded[index / kChannels].number(index % kChannels);
  }
}

/// Leaves the values as they are stored.
template <class Stored>
__device__ __forceinline__ Stored finish(const SplitParameters &p, int firstChannel,
                                         const Parameter (&biases)[kChannels],
                                         const Stored &residual, float (&values)[kChannels]) {
#pragma unroll
  for (int index = 0; index < kChannels; ++index)
    values[index] += biases[index].value(p.biasType);
  activateLeaky(p.slope, values);
#pragma unroll
  for (int index = 0; index < kChannels; ++index)
    values[index] = firstChannel + index < p.channels ? values[index] + residual.number(index) : 0;
  activateLeaky(p.finalSlope, values);
  const Stored rounded = Stored::round({}, values);
#pragma unroll
  for (int index = 0; index < kChannels; ++index)
    values[index] = rounded.number(index);
  return rounded;
}

/// Into the first lane, by Chan's formula.
__device__ __forceinline__ PartialStatistics mergeLanes(PartialStatistics own) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const float count = __shfl_down_sync(~0U, own.count, distance);
    const float gap = __shfl_down_sync(~0U, own.mean, distance) - own.mean;
    const float share = __fdividef(count, fmaxf(own.count + count, 1));
    own.spread += __shfl_down_sync(~0U, own.spread, distance) + gap * gap * own.count * share;
    own.mean += gap * share;
    own.count += count;
  }
  return own;
}

/// The first thread of warp c gets channel c.
__device__ __forceinline__ PartialStatistics mergeBlock(const RunningStatistics<kChannels> &own) {
  __shared__ PartialStatistics perThread[kChannels][kMostThreads];
  const int warp = threadIdx.x / kWarpSize;
#pragma unroll
  for (int channel = 0; channel < kChannels; ++channel)
    perThread[channel][threadIdx.x] =
        aboutMean(own.count, own.pivots[channel], own.sums[channel], own.squares[channel]);
  __syncthreads();
  if (warp >= kChannels)
    return {};
  // Each lane sums about its first mean, and only the lanes are merged by Chan's formula.
  const PartialStatistics *entries = perThread[warp] + threadIdx.x % kWarpSize;
  float count = 0, sum = 0, squares = 0;
#pragma unroll 4
  for (int other = 0; other < blockDim.x; other += kWarpSize) {
    const PartialStatistics entry = entries[other];
    const float distance = entry.mean - entries[0].mean;
    count += entry.count;
    sum += entry.count * distance;
    squares += entry.spread + entry.count * distance * distance;
  }
  return mergeLanes(aboutMean(int(count), entries[0].mean, sum, squares));
}

__device__ __forceinline__ void storeExtremes(const SplitParameters &p, int64_t sample,
                                              int firstChannel, Extremes (&own)[kChannels]) {
  const Extremes total = includeBlock(own);
  if (threadIdx.x < min(kChannels, p.channels - firstChannel) && firstChannel < p.channels)
    p.extremes[sample * p.channels + firstChannel + threadIdx.x] = total;
}

template <NormType Type, int Pixels>
__global__
__launch_bounds__(kMostThreads) void addPartsKernel(const __grid_constant__ SplitParameters p) {
  using Stored = Pack<Type, kChannels>;
  const int quads = p.paddedChannels / kChannels;
  const int64_t sample = blockIdx.x / quads;
  const int firstChannel = blockIdx.x % quads * kChannels;
  letNextKernelStart();
  awaitEarlierKernels();
  // Fetched now, so that nothing waits for memory after the sums.
  Parameter biases[kChannels], normScale, normBias;
#pragma unroll
  for (int index = 0; index < kChannels; ++index)
    if (p.bias && firstChannel + index < p.channels)
      biases[index] = {p.biasType, p.bias, firstChannel + index};
  const int measured = firstChannel + threadIdx.x / kWarpSize;
  const bool measures = p.affines && threadIdx.x % kWarpSize == 0 &&
                        measured < min(p.channels, firstChannel + kChannels);
  if (measures) {
    normScale = {p.normScaleType, p.normScale, measured};
    normBias = {p.normBiasType, p.normBias, measured};
  }

  RunningStatistics<kChannels> statistics;
  Extremes extremes[kChannels]{nothingYet(), nothingYet(), nothingYet(), nothingYet()};
#pragma unroll 1
  for (int first = threadIdx.x; first < p.plane; first += Pixels * blockDim.x) {
    auto rowOf = [&](int pixel) { return sample * p.plane + first + pixel * blockDim.x; };
    auto exists = [&](int pixel) { return first + pixel * blockDim.x < p.plane; };
    Stored residuals[Pixels]{};
#pragma unroll
    for (int pixel = 0; pixel < Pixels; ++pixel)
      if (p.residual && exists(pixel))
        residuals[pixel] = Stored::load(p.residual, rowOf(pixel) * p.paddedChannels + firstChannel);
    float sums[Pixels][kChannels]{};
    addUp(p, first, sums);
#pragma unroll
    for (int pixel = 0; pixel < Pixels; ++pixel) {
      if (!exists(pixel))
        break;
      auto &values = sums[pixel];
      const Stored rounded = finish(p, firstChannel, biases, residuals[pixel], values);
      rounded.store(p.output, rowOf(pixel) * p.outputPitch + firstChannel);
      statistics.add(values, pixel == 0);
#pragma unroll
      for (int index = 0; p.extremes && index < kChannels; ++index)
        extremes[index].include({values[index], values[index]});
    }
  }
  if (p.extremes)
    storeExtremes(p, sample, firstChannel, extremes);
  if (!p.affines)
    return;
  const PartialStatistics total = mergeBlock(statistics);
  if (measures)
    p.affines[sample * p.channels + measured] =
        normAffine(total.mean, 0.F, total.spread / total.count, 1, p.epsilon,
                   normScale.value(p.normScaleType), normBias.value(p.normBiasType));
}

} // namespace

Kernel addParts(const SplitProblem &problem) {
  auto *kernel = withFloatType(problem.type, [&](auto type) {
    constexpr NormType kType = decltype(type)::value;
    return problem.plane > kMostThreads ? addPartsKernel<kType, 4> : addPartsKernel<kType, 1>;
  });
  // A warp for each channel's statistics.
  const auto threads = int(std::clamp<int64_t>(roundUp(problem.plane, kWarpSize),
                                               int64_t{kChannels} * kWarpSize, kMostThreads));
  const LaunchShape shape{problem.batch * problem.paddedChannels / kChannels, threads};
  auto run = [=](const KernelArguments &arguments) {
    const void *const *input = arguments.inputs;
    auto nextIf = [&](bool exists) { return exists ? *input++ : nullptr; };
    const SplitParameters p{
        problem,
        nextIf(true),
        nextIf(problem.hasBias),
        nextIf(problem.hasResidual),
        nextIf(problem.hasStatistics),
        nextIf(problem.hasStatistics),
        arguments.outputs[0],
        static_cast<ChannelAffine *>(problem.hasStatistics ? arguments.outputs[1] : nullptr),
        static_cast<Extremes *>(
            problem.findsExtremes ? arguments.outputs[problem.hasStatistics ? 2 : 1] : nullptr)};
    launch(kernel, shape.early(), arguments.stream, p);
  };
  return {"add_parts", run};
}

} // namespace normrt::cuda
