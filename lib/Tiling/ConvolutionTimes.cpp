// Fitted to an H100 with `python -m benchmarks layers`.
#include "Tiling/ConvolutionTiling.h"

#include <algorithm>
#include <cmath>

namespace normtiling {
namespace {

constexpr double kBytesPerMicrosecond = 2.9e6;

double roundUp(int64_t value, double step) { return std::ceil(double(value) / step) * step; }

} // namespace

double streamingMicroseconds(double bytes) { return 2.5 + bytes / kBytesPerMicrosecond; }

double estimateMicroseconds(const ConvolutionShape &shape, const ConvolutionTiling &tiling) {
  const int taps = tiling.variant.marchTaps, width = taps * tiling.variant.width;
  // A product waits for shared memory unless it is wide. The three parts of a step run side by
  // side, but share the schedulers.
  double multiplying =
      double(tiling.products.size()) * std::max(0.068 + 6.8e-4 * width, 1.4e-3 * width);
  double loading = 0.9 * double(tiling.stages.size());
  double storing = 0.025 * (shape.transposed ? tiling.variant.width
                                             : std::min<double>(tiling.variant.width,
                                                                roundUp(shape.outputChannels, 8)));
  double step = std::hypot(multiplying, loading, storing) * (tiling.ring < 3 ? 1.15 : 1);
  auto units = double(tiling.unitsPerBlock);
  double marches = std::ceil(1 + (units - 1) / double(tiling.axes[0].positions));
  double computing = units * step + marches * ((taps - 1) * step + 0.5 + 0.2 * tiling.tables);
  // Lines are longer runs in memory.
  double moving =
      shape.bytesMoved / kBytesPerMicrosecond * (shape.isPointwise && !tiling.isLine ? 1.7 : 1.1);
  constexpr double kStart = 7;
  return kStart + std::max(computing, moving);
}

std::optional<double> fusedMicroseconds(const ConvolutionShape &shape) {
  std::vector<ConvolutionTiling> tilings = tileConvolution(shape, {});
  return tilings.empty() ? std::nullopt : std::optional(tilings[0].microseconds);
}

double libraryMicroseconds(const ConvolutionShape &shape) {
  double windows = double(shape.batch), taps = 1;
  for (const ConvolutionShape::Axis &axis : shape.axes) {
    windows *= double(axis.positions);
    taps *= double(axis.taps);
  }
  double outputs = roundUp(shape.outputChannels, 32), inputs = roundUp(shape.inputChannels(), 8);
  // Its tiles are at least 32 channels wide, and reach the tensor cores' peak only from 128.
  double productsPerMicrosecond = outputs <= 32 ? 1.15e8 : outputs <= 64 ? 2.15e8 : 3.1e8;
  if (inputs < 32)
    productsPerMicrosecond *= 0.55;
  double computing = windows * taps * inputs * outputs / productsPerMicrosecond;
  double moving = shape.bytesMoved / kBytesPerMicrosecond * (shape.transposed ? 2 : 1.1);
  constexpr double kStart = 6;
  return kStart + std::max(computing, moving);
}

} // namespace normtiling
