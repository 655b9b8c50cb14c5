// What decides the time of a convolution on a GPU's tensor cores. The compiler, choosing what to
// fuse, and the runtime, choosing a kernel, describe it alike and so get the same answers.
#pragma once

#include "Target/Gpu.h"

#include <array>
#include <cstdint>
#include <vector>

namespace normtarget {

/// The fused kernel and the library move neighbouring channels of a pixel in chunks of this size.
inline constexpr int kChunkBytes = 16;

struct ConvolutionShape {
  struct Axis {
    /// The number of windows: the output's size, or the input's if transposed.
    int64_t positions = 1;
    int64_t taps = 1, stride = 1, dilation = 1;
  };
  /// As it is stored.
  struct Tensor {
    int64_t channels = 1;
    /// Of all samples.
    double pixels = 0;
    /// Of an element in linear layout. Zero is channel-last, in the products' type.
    int linearBytes = 0;
  };
  struct Source : Tensor {
    bool isNormalized = false;
    /// How often upsampling repeats each pixel.
    double repeats = 1;
  };

  int64_t batch = 1;
  /// Depth, height and width. A convolution with fewer axes leaves the first as they are.
  std::array<Axis, 3> axes;
  std::vector<Source> sources;
  Tensor output;
  int64_t groups = 1;
  /// Of the products' operands.
  int elementBytes = 2;
  bool isBf16 = false;
  bool transposed = false, isPadded = false, reflects = false;
  /// A bias or an activation.
  bool hasEpilogue = false;
  bool sumsStatistics = false;

  /// Whether the tensor cores of our own kernels multiply the operands as they are.
  bool hasProducts(const Gpu &gpu) const {
    return elementBytes <= 2 && (!isBf16 || gpu.features.wideProducts);
  }
  int chunkChannels() const { return kChunkBytes / elementBytes; }
  /// The fused kernel reads such a source in linear layout, and any other channel-last.
  bool isNarrow() const {
    return sources.size() == 1 && 2 * sources[0].channels <= chunkChannels() &&
           !sources[0].isNormalized;
  }
  /// Whether each window is just the pixel at its own position.
  bool isPointwise() const {
    bool result = !transposed && !isPadded;
    for (const Axis &axis : axes)
      result &= axis.taps == 1 && axis.stride == 1;
    for (const Source &source : sources)
      result &= source.repeats == 1;
    return result;
  }
  int64_t inputChannels() const {
    int64_t total = 0;
    for (const Source &source : sources)
      total += source.channels;
    return total;
  }
};

/// Whether the fused kernel's loader applies a norm to a source with these channels, which has the
/// products' type. A leaky relu of this slope follows; relu is 0, and the identity is 1.
constexpr bool canLoaderNormalize(int64_t channels, int elementBytes, float slope) {
  return channels * elementBytes % kChunkBytes == 0 && slope >= 0 && slope <= 1;
}

} // namespace normtarget
