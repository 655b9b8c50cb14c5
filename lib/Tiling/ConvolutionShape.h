// What decides the time of a convolution in f16 or bf16 on a GPU. The compiler, choosing what to
// fuse, and the runtime, choosing a kernel, ask the same questions and so get the same answers.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace normtiling {

struct ConvolutionShape {
  struct Axis {
    /// The number of windows: the output's size, or the input's if transposed.
    int64_t positions = 1;
    int64_t taps = 1, stride = 1, dilation = 1;
  };
  struct Source {
    int64_t channels;
    bool isNormalized;
  };

  int64_t batch = 1;
  /// Depth, height and width. A convolution with fewer axes leaves the first as they are.
  std::array<Axis, 3> axes;
  std::vector<Source> sources;
  int64_t outputChannels = 1;
  bool transposed = false;
  /// Whether each window is just the pixel at its own position, unpadded and not upsampled.
  bool isPointwise = false;
  /// Of the sources and the output, as they are stored.
  double bytesMoved = 0;

  /// The fused kernel reads such a source in linear layout, and any other channel-last.
  bool isNarrow() const {
    return sources.size() == 1 && sources[0].channels <= 4 && !sources[0].isNormalized;
  }
  int64_t inputChannels() const {
    int64_t total = 0;
    for (const Source &source : sources)
      total += source.channels;
    return total;
  }
};

/// Whether the fused kernel's loader applies a leaky relu of this slope. Relu is 0, identity is 1.
constexpr bool isLoaderSlope(float slope) { return slope >= 0 && slope <= 1; }

/// Of the fused kernel on an H100, if it can run the shape. It reads and writes any float type in
/// linear layout, and sums statistics unless it is transposed or writes linear layout. A transposed
/// convolution must have no padding.
std::optional<double> fusedMicroseconds(const ConvolutionShape &shape);

/// Of cuDNN's convolution alone on an H100, between channel-last tensors.
double libraryMicroseconds(const ConvolutionShape &shape);

/// Of a kernel that streams this many bytes on an H100.
double streamingMicroseconds(double bytes);

} // namespace normtiling
