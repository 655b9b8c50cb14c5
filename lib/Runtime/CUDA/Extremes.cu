// Measures the ranges of a tensor's channels, and fits a sample into int8 by them.
#include "CUDA/CudaBackend.h"
#include "CUDA/Extremes.cuh"
#include "CUDA/Vectors.cuh"

#include <algorithm>

namespace normrt::cuda {
namespace {

constexpr int kVector = 8, kBlockWarps = kBlockSize / kWarpSize;

struct MeasureParameters {
  ExtremesPieces pieces;
  NormType type;
  int64_t plane, pixelsPerPiece;
  /// A power of two: the neighbouring threads that share a pixel.
  int pixelThreads, strips;
};

/// A block takes a piece of a sample's pixels, and a strip of their channels.
__global__
__launch_bounds__(kBlockSize) void measureKernel(const __grid_constant__ MeasureParameters p,
                                                 const void *input, Extremes *partials) {
  constexpr int kAhead = 4;
  __shared__ Extremes perWarp[kBlockWarps][kWarpSize * kVector];
  const int rank = blockIdx.x / p.strips, sample = rank / p.pieces.unitsPerSample;
  const int firstChannel = blockIdx.x % p.strips * p.pixelThreads * kVector;
  const int ownChannel = threadIdx.x % p.pixelThreads * kVector, step = kBlockSize / p.pixelThreads;
  const int64_t first = rank % p.pieces.unitsPerSample * p.pixelsPerPiece;
  const int64_t end = min(first + p.pixelsPerPiece, p.plane);
  letNextKernelStart();
  awaitEarlierKernels();
  Extremes own[kVector];
#pragma unroll
  for (Extremes &each : own)
    each = nothingYet();
  for (int64_t pixel = first + threadIdx.x / p.pixelThreads;
       pixel < end && firstChannel + ownChannel < p.pieces.paddedChannels; pixel += kAhead * step) {
    int64_t elements[kAhead];
    float values[kAhead][kVector];
#pragma unroll
    for (int ahead = 0; ahead < kAhead; ++ahead)
      elements[ahead] =
          (sample * p.plane + min(pixel + ahead * step, end - 1)) * p.pieces.paddedChannels +
          firstChannel + ownChannel;
    loadValues({p.type}, input, elements, values);
#pragma unroll
    for (int index = 0; index < kAhead * kVector; ++index) {
      const float value = values[index / kVector][index % kVector];
      own[index % kVector].include({value, value});
    }
  }
#pragma unroll
  for (int index = 0; index < kVector; ++index) {
    includeLanes(own[index], p.pixelThreads);
    if (threadIdx.x % kWarpSize < p.pixelThreads)
      perWarp[threadIdx.x / kWarpSize][ownChannel + index] = own[index];
  }
  __syncthreads();
  const int channel = firstChannel + threadIdx.x;
  if (threadIdx.x >= p.pixelThreads * kVector || channel >= p.pieces.channels)
    return;
  Extremes total = nothingYet();
  for (const auto &warp : perWarp)
    total.include(warp[threadIdx.x]);
  partials[int64_t{channel} * p.pieces.pitch + rank + sample] = total;
}

/// A block for each channel of each sample.
__global__ __launch_bounds__(kBlockSize) void mergeKernel(const __grid_constant__ ExtremesPieces p,
                                                          const Extremes *partials,
                                                          Extremes *extremes) {
  mergePieces(p, blockIdx.x, partials, extremes);
}

/// A block for each sample.
__global__ __launch_bounds__(kBlockSize) void fitKernel(const __grid_constant__ Int8Fit fit) {
  letNextKernelStart();
  awaitEarlierKernels();
  Extremes own[]{{0, fit.findLargest(blockIdx.x, threadIdx.x, kBlockSize)}};
  fit.store(blockIdx.x, threadIdx.x, kBlockSize, includeBlock(own).highest);
}

} // namespace

void mergeExtremes(const ExtremesPieces &pieces, const void *partials, void *extremes,
                   void *stream) {
  launch(mergeKernel, LaunchShape{pieces.batch * pieces.channels}.early(), stream, pieces,
         static_cast<const Extremes *>(partials), static_cast<Extremes *>(extremes));
}

Kernel CudaBackend::extremes(const InstanceNormProblem &problem) const {
  const Geometry &x = problem.geometry;
  if (x.batch * x.lanes > INT32_MAX / 4)
    fail(NORM_UNSUPPORTED, "extremes take fewer than 2^29 channels in all samples together");
  MeasureParameters p{.type = problem.input.type, .plane = x.plane, .pixelThreads = 1};
  while (p.pixelThreads < kWarpSize && p.pixelThreads * kVector < x.lanes)
    p.pixelThreads *= 2;
  p.strips = int(ceilDiv(x.lanes, p.pixelThreads * kVector));
  const int64_t mostPieces = ceilDiv(4 * hardware.multiprocessors, x.batch * p.strips);
  p.pixelsPerPiece = roundUp(ceilDiv(x.plane, mostPieces), 4 * kBlockSize / p.pixelThreads);
  const auto pieces = int(ceilDiv(x.plane, p.pixelsPerPiece));
  p.pieces = {x.batch, int(x.channels), int(x.lanes), 1, pieces, 1, 1, int(x.batch * (pieces + 1))};
  auto run = [p](const KernelArguments &arguments) {
    launch(measureKernel, LaunchShape{p.pieces.batch * p.pieces.unitsPerSample * p.strips}.early(),
           arguments.stream, p, arguments.inputs[0], static_cast<Extremes *>(arguments.scratch));
    mergeExtremes(p.pieces, arguments.scratch, arguments.outputs[0], arguments.stream);
  };
  return {"extremes", run, size_t(x.channels) * p.pieces.pitch * sizeof(Extremes)};
}

Kernel CudaBackend::fitInt8(const FitInt8Problem &problem) const {
  return {"fit_int8", [problem](const KernelArguments &arguments) {
            launch(fitKernel, LaunchShape{problem.batch}.early(), arguments.stream,
                   Int8Fit(problem, arguments));
          }};
}

} // namespace normrt::cuda
