#include "Target/Times.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace normtarget {
namespace {

struct KernelCost {
  KernelClass kernel;
  int64_t elementBytes;
  NormLayout layout;
  double fixedMicroseconds, microsecondsPerMegabyte;
};

constexpr KernelCost kGpuCosts[] = {
#include "Target/KernelCosts.inc"
    // These have no benchmark of their own, and come from the profiles of the networks.
    {KernelClass::Concat, 2, NORM_LINEAR, 2, 0.38},
    {KernelClass::Gather, 2, NORM_LINEAR, 2.5, 1.4},
    {KernelClass::Gather, 2, NORM_CHANNEL_LAST_8, 2.5, 0.4},
    // The linear row, less the transposition that it starts with.
    {KernelClass::RoiPool, 4, NORM_CHANNEL_LAST_8, 7, 0.62},
};

/// For two cores. Only the ratios matter.
KernelCost cpuCost(KernelClass kernel, NormLayout layout) {
  double perMegabyte = kernel == KernelClass::Transpose                         ? 200
                       : kernel == KernelClass::Gather && layout == NORM_LINEAR ? 150
                       : kernel == KernelClass::Norm                            ? 90
                                                                                : 60;
  return {kernel, 4, layout, 2, perMegabyte};
}

/// The row for these, or failing that for the nearest layout.
KernelCost gpuCost(const Gpu &gpu, KernelClass kernel, int64_t bytes, NormLayout layout) {
  auto mismatch = [&](const KernelCost &row) {
    return std::tuple(row.kernel != kernel, (row.layout == NORM_LINEAR) != (layout == NORM_LINEAR),
                      std::abs(row.elementBytes - bytes), row.layout != layout);
  };
  KernelCost cost = *std::ranges::min_element(kGpuCosts, {}, mismatch);
  cost.microsecondsPerMegabyte *= measuredGpu().bytesPerMicrosecond / gpu.bytesPerMicrosecond;
  return cost;
}

double roundUp(double value, double step) { return std::ceil(value / step) * step; }

using Tensor = ConvolutionShape::Tensor;

double channelLastBytes(const ConvolutionShape &shape, const Tensor &tensor) {
  return tensor.pixels * roundUp(double(tensor.channels), shape.chunkChannels()) *
         (tensor.holdsCodes ? 1
          : shape.storesF32 ? 4
                            : shape.elementBytes);
}

double storedBytes(const ConvolutionShape &shape, const Tensor &tensor) {
  return tensor.linearBytes == 0 ? channelLastBytes(shape, tensor)
                                 : tensor.pixels * double(tensor.channels * tensor.linearBytes);
}

double countTaps(const ConvolutionShape &shape) {
  return double(shape.axes[0].taps * shape.axes[1].taps * shape.axes[2].taps);
}

double filterBytes(const ConvolutionShape &shape) {
  return countTaps(shape) * double(shape.inputChannels()) * double(shape.output.channels) *
         (shape.isInt8 ? 1 : shape.elementBytes) / double(shape.groups);
}

/// Of the sources, the filter and the output.
double storedBytes(const ConvolutionShape &shape) {
  double bytes =
      filterBytes(shape) + storedBytes(shape, shape.output) * (shape.hasResidual ? 2 : 1);
  for (const ConvolutionShape::Source &source : shape.sources)
    bytes += storedBytes(shape, source) * (source.hasResidual ? 3 : 1);
  return bytes;
}

/// What a kernel is assumed to reach where the tensor cores are slow beside everything else.
constexpr double kBestShareOfPeak = 0.9;

/// Of cuDNN's convolution alone, which reads and writes this many bytes channel-last.
double libraryMicroseconds(const Gpu &gpu, const ConvolutionShape &shape, double bytes) {
  const bool isTransposed = shape.transposed || shape.spreads;
  auto windows = double(shape.batch) / (shape.spreads ? shape.sources[0].repeats : 1);
  for (const ConvolutionShape::Axis &axis : shape.axes)
    windows *= double(axis.positions);
  const double outputs = roundUp(double(shape.output.channels), 32),
               inputs = roundUp(double(shape.inputChannels()), shape.chunkChannels());
  // Its tiles are at least 32 channels wide, and come near the tensor cores' peak only from 128.
  const double shareOfPeak = (outputs <= 32   ? 0.2326
                              : outputs <= 64 ? 0.4348 // NOLINT(*-use-std-numbers)
                                              : 0.66) *
                             (inputs < 32 ? 0.55 : 1);
  // What limits it there is a multiprocessor's memory, which is as fast on a card with a lower
  // peak.
  const double peak = gpu.productsPerMicrosecond,
               measuredPeak = measuredGpu().productsPerMicrosecond * gpu.multiprocessors /
                              measuredGpu().multiprocessors;
  const double computing =
      windows * countTaps(shape) * inputs * outputs / double(shape.groups) /
      std::min(shareOfPeak * std::max(peak, measuredPeak), kBestShareOfPeak * peak);
  const double moving =
      (bytes + filterBytes(shape)) / streamedBytesPerMicrosecond(gpu) * (isTransposed ? 2 : 1.1);
  // However few its tiles, each takes the whole length of the sum.
  const double summing =
      shape.transposed ? 5 : 1.3e-3 * countTaps(shape) * inputs / double(shape.groups);
  constexpr double kStart = 7.5;
  // TensorFloat-32 has half the rate.
  return kStart + std::max(std::max(computing, summing) * (shape.storesF32 ? 2 : 1), moving);
}

/// Of one product of a block's whole tile.
double productMicroseconds(const Gpu &gpu, const ConvolutionTiling &tiling) {
  const int width = tiling.variant.marchTaps * tiling.variant.width;
  // Either waits for shared memory unless it is wide. sm_75's instruction is half as deep.
  const double measured = tiling.usesWarpgroups
                              ? std::max(0.085 + 4.1e-4 * width, 1.25e-3 * width)
                              : (0.039 + 1.94e-3 * width) * (gpu.features.wideProducts ? 1 : 1.44) *
                                    (tiling.tile == Tile::Stack ? 1.18 : 1);
  // One in int8 is twice as deep, at twice the rate or more.
  const int products = kTilePixels * width * kProductChunks * kChunkBytes / 2;
  return std::max(measured,
                  products * gpu.multiprocessors / (kBestShareOfPeak * gpu.productsPerMicrosecond));
}

/// Of a round's stages.
double loadingMicroseconds(const ConvolutionShape &shape, const ConvolutionTiling &tiling) {
  double stages = 0;
  for (const Stage &stage : tiling.stages) {
    const ConvolutionShape::Source &source = shape.sources[stage.source];
    stages += 1 + (tiling.tile == Tile::Stack ? 0.67 : 0) + (source.hasSilu ? 0.34 : 0) +
              (shape.isInt8 && source.isNormalized ? 0.15 : 0) + (source.hasResidual ? 1.3 : 0) +
              (shape.storesF32 ? 0.9 : 0);
  }
  return stages * (tiling.loaders == 1 ? 1.39 : 0.85);
}

/// Of adding up the parts. A block takes four channels of a sample, and also does the work of
/// merging the statistics.
double addingMicroseconds(const Gpu &gpu, const ConvolutionShape &shape,
                          const ConvolutionTiling &tiling) {
  if (tiling.parts == 1)
    return 0;
  const double waves =
      std::ceil(double(shape.batch * shape.output.channels) / 4 / gpu.multiprocessors);
  return (shape.sumsStatistics ? 1 + kMergeStatisticsMicroseconds : 1) +
         0.011 * tiling.variant.width +
         4.9e-4 * waves * (tiling.parts + 2) * shape.output.pixels / double(shape.batch);
}

} // namespace

double streamedBytesPerMicrosecond(const Gpu &gpu) { return 0.8657 * gpu.bytesPerMicrosecond; }

double streamingMicroseconds(const Gpu &gpu, double bytes) {
  return 2.5 + bytes / streamedBytesPerMicrosecond(gpu);
}

double kernelMicroseconds(const Target &target, KernelClass kernel, int64_t elementBytes,
                          NormLayout layout, double bytesMoved) {
  const KernelCost cost = target.isCuda
                              ? gpuCost(describeGpu(target.arch), kernel, elementBytes, layout)
                              : cpuCost(kernel, layout);
  return cost.fixedMicroseconds + cost.microsecondsPerMegabyte * bytesMoved / 1e6;
}

double statisticsMicroseconds(const Gpu &gpu, double bytes) {
  return 7 + 1.015 * bytes / streamedBytesPerMicrosecond(gpu);
}

double composedMicroseconds(const Gpu &gpu, const ConvolutionShape &shape) {
  double time = 0, joined = 0;
  auto addPass = [&](bool isNeeded, double bytes) {
    time += isNeeded ? streamingMicroseconds(gpu, bytes) : 0;
  };
  for (const ConvolutionShape::Source &source : shape.sources) {
    const double bytes = channelLastBytes(shape, source);
    addPass(source.linearBytes != 0, storedBytes(shape, source) + bytes);
    addPass(source.isNormalized, (source.hasResidual ? 3 : 2) * bytes);
    const double repeats = shape.spreads ? 1 : source.repeats;
    addPass(repeats != 1, bytes + bytes * repeats);
    joined += bytes * repeats;
  }
  const double result = channelLastBytes(shape, shape.output);
  addPass(shape.sources.size() > 1, 2 * joined);
  addPass(shape.reflects, 2 * joined);
  addPass(shape.hasEpilogue, 2 * result);
  addPass(shape.hasResidual, 3 * result);
  addPass(shape.output.linearBytes != 0, result + storedBytes(shape, shape.output));
  time += shape.sumsStatistics ? statisticsMicroseconds(gpu, result) : 0;
  return time + libraryMicroseconds(gpu, shape, joined + result);
}

double fusedMicroseconds(const Gpu &gpu, const ConvolutionShape &shape,
                         const ConvolutionTiling &tiling) {
  const int taps = tiling.variant.marchTaps;
  const double multiplying =
      tiling.rounds * double(tiling.products.size()) * productMicroseconds(gpu, tiling);
  const double loading = tiling.rounds * loadingMicroseconds(shape, tiling);
  const double columns =
      shape.transposed ? tiling.variant.width
                       : std::min<double>(tiling.variant.width,
                                          roundUp(double(shape.output.channels), kOutputLanes));
  const bool measures = shape.sumsStatistics && tiling.parts == 1;
  const double storing =
      columns * ((measures ? 0.0144 : 0.0072) + (shape.hasResidual ? 0.0235 : 0) +
                 (shape.isInt8 ? 0.003 : 0) + (shape.findsExtremes ? 0.004 : 0));
  const bool stalls = tiling.usesWarpgroups && tiling.ring < 3 && !tiling.streamsFilter();
  // Loads and products run side by side, but share the schedulers.
  const double step =
      std::sqrt(std::hypot(multiplying * multiplying, loading * loading)) * (stalls ? 1.15 : 1) +
      storing;
  auto units = double(tiling.unitsPerBlock);
  double marches = std::ceil(1 + (units - 1) / double(tiling.marchPlanes()));
  // With shared rows, mma.sync's loop runs a third of the products in a march's first and last
  // steps.
  const double extraSteps = (taps - 1) * (tiling.rowTaps == 3 ? 0.45 : 1);
  double computing = units * step + marches * (extraSteps * step + 0.6 * tiling.tables) +
                     columns * (measures ? 0.05 : 0.007);
  // Lines are longer runs in memory.
  double moving = storedBytes(shape) / streamedBytesPerMicrosecond(gpu) *
                  (shape.isPointwise() && !tiling.isLine() ? 1.7 : 1.1);
  constexpr double kStart = 3;
  return kStart + std::max(computing, moving) + addingMicroseconds(gpu, shape, tiling);
}

double cpuMicroseconds(const ConvolutionShape &shape) {
  constexpr double kFloatProductsPerMicrosecond = 9e4;
  return shape.output.pixels * countTaps(shape) *
         double(shape.inputChannels() * shape.output.channels) /
         (kFloatProductsPerMicrosecond * (shape.isInt8 ? 2 : 1));
}

double depthwiseMicroseconds(const Gpu &gpu, const ConvolutionShape &shape) {
  return streamingMicroseconds(gpu, storedBytes(shape));
}

double pointwiseMicroseconds(const Gpu &gpu, const ConvolutionShape &shape) {
  // Each product takes an eighth of a byte from the second-level cache. This is not measured, but
  // follows from that cache's bandwidth.
  const double productsPerMicrosecond = 3.5e7 * gpu.multiprocessors / measuredGpu().multiprocessors;
  const double products = roundUp(shape.output.pixels, kPointwiseTile) *
                          double(shape.inputChannels()) *
                          roundUp(double(shape.output.channels), kPointwiseTile);
  return streamingMicroseconds(gpu, storedBytes(shape)) + products / productsPerMicrosecond;
}

} // namespace normtarget
