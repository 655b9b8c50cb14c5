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
  constexpr double kStart = 6, kCyclesPerMicrosecond = 1350, kPerStage = 0.55, kPerColumn = 0.012;
  const int taps = tiling.variant.marchTaps, width = taps * tiling.variant.width;
  // The tensor cores, or shared memory feeding them.
  double cycles = double(tiling.products.size()) * std::max(2 * width, 64 + width);
  double step = std::max({cycles / kCyclesPerMicrosecond, double(tiling.stages.size()) * kPerStage,
                          tiling.variant.width * kPerColumn});
  auto units = double(tiling.unitsPerBlock);
  double marches = 1 + (units - 1) / double(tiling.axes[0].positions);
  double steps = units + std::ceil(marches) * (taps - 1);
  double computing = steps * step * (tiling.ring < 3 ? 1.2 : 1);
  double moving = shape.bytesMoved / kBytesPerMicrosecond;
  // Longer runs in memory.
  if (shape.isPointwise && !tiling.isLine)
    moving *= 1.2;
  return kStart + std::max(computing, moving) + 0.1 * std::min(computing, moving);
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
