// What decides the time of a convolution on a GPU's tensor cores. The compiler, choosing what to
// fuse, and the runtime, choosing a kernel, describe it alike and so get the same answers.
#pragma once

#include "Functions/Function.h"
#include "Target/Gpu.h"

#include <array>
#include <cstdint>
#include <vector>

namespace normtarget {

/// The fused kernel and the library move neighbouring channels of a pixel in chunks of this size.
inline constexpr int kChunkBytes = 16;

/// In one sum of an int8 convolution. Each is at most 255 * 128.
inline constexpr int64_t kMostIntegerProducts = 1 << 16;

struct ConvolutionShape {
  struct Axis {
    /// The number of windows: the output's size, or the input's if transposed.
    int64_t positions = 1;
    int64_t taps = 1, stride = 1, dilation = 1;

    bool isCentred(int64_t before, int64_t after) const {
      return stride == 1 && before + after == (taps - 1) * dilation && before % dilation == 0;
    }
  };
  /// As it is stored.
  struct Tensor {
    int64_t channels = 1;
    /// Of all samples.
    double pixels = 0;
    /// Of an element in linear layout. Zero is channel-last.
    int linearBytes = 0;
    bool holdsCodes = false;
  };
  struct Source : Tensor {
    bool isNormalized = false;
    /// How often upsampling repeats each pixel.
    double repeats = 1;
    /// After the norm. A residual is added first, and the result is stored.
    bool hasSilu = false, hasResidual = false;
  };

  int64_t batch = 1;
  /// Depth, height and width. A convolution with fewer axes leaves the first as they are.
  std::array<Axis, 3> axes;
  std::vector<Source> sources;
  Tensor output;
  int64_t groups = 1;
  /// Of the products' operands. Those in int8 count as the f16 from which they are made.
  int elementBytes = 2;
  bool isBf16 = false, isInt8 = false;
  /// Otherwise channel-last tensors have the products' type.
  bool storesF32 = false;
  bool transposed = false, isPadded = false, reflects = false;
  /// A transposed convolution, described as the forward one of its sources spread out among zeros.
  /// Their `repeats` count those.
  bool spreads = false;
  /// Whether each window has a tap on the pixel at its own position, and each pixel a window.
  bool isCentred = false;
  /// A bias or an activation.
  bool hasEpilogue = false;
  /// An activation that is not a leaky relu.
  bool hasCurve = false;
  bool hasResidual = false, sumsStatistics = false, findsExtremes = false;

  /// Whether the tensor cores of our own kernels multiply the operands as they are.
  bool hasProducts(const Gpu &gpu) const {
    return elementBytes <= 2 && (!isBf16 || gpu.features.wideProducts);
  }
  /// Whether the fused kernel's lean form lacks a step for it.
  bool needsGeneralKernel() const {
    bool result = storesF32 || hasResidual || spreads || output.holdsCodes;
    for (const Source &source : sources)
      result |= source.hasSilu || source.hasResidual || source.holdsCodes;
    return result;
  }
  int chunkChannels() const { return kChunkBytes / elementBytes; }
  /// The fused kernel reads such a source in linear layout, and any other channel-last.
  bool isNarrow() const {
    return sources.size() == 1 && 2 * sources[0].channels <= chunkChannels() &&
           !sources[0].isNormalized && !needsGeneralKernel() && !isInt8;
  }
  /// Whether each window is just the pixel at its own position.
  bool isPointwise() const {
    bool result = !transposed && !spreads && !isPadded;
    for (const Axis &axis : axes)
      result &= axis.taps == 1 && axis.stride == 1;
    for (const Source &source : sources)
      result &= source.repeats == 1;
    return result;
  }
  /// Whether each tap of a transposed convolution has outputs of its own.
  bool hasSeparateTaps() const {
    bool result = !isPadded;
    for (const Axis &axis : axes)
      result &= axis.taps == axis.stride && axis.dilation == 1;
    return result;
  }
  /// Describes a transposed convolution, with an output of these sizes, as one that spreads.
  void spread(const std::array<int64_t, 3> &sizes) {
    for (size_t index = 0; index < axes.size(); ++index) {
      for (Source &source : sources)
        source.repeats *= double(axes[index].stride);
      axes[index].positions = sizes[index];
      axes[index].stride = 1;
    }
    transposed = false;
    spreads = true;
  }
  /// Whether no sum of products in int8 can overflow.
  bool sumsFitInt32() const {
    return axes[0].taps * axes[1].taps * axes[2].taps * inputChannels() <= kMostIntegerProducts;
  }
  int64_t inputChannels() const {
    int64_t total = 0;
    for (const Source &source : sources)
      total += source.channels;
    return total;
  }
};

/// Whether the fused kernel's loader applies a norm, and then this function, to a source with these
/// channels. With a residual between the two, the norm must have no activation of its own.
inline bool canLoaderNormalize(int64_t channels, normfunctions::Function activation) {
  const float slope = negativeSlope(activation);
  return channels % (kChunkBytes / 2) == 0 &&
         (activation.kind == NORM_SILU || (isLeaky(activation) && slope >= 0 && slope <= 1));
}

/// Whether it can also round the result to int8. Before a smaller slope, f16 might overflow.
inline bool canLoaderQuantize(int64_t channels, normfunctions::Function activation) {
  const float slope = negativeSlope(activation);
  return canLoaderNormalize(channels, activation) && isLeaky(activation) &&
         (slope == 0 || slope >= 1.F / 256);
}

} // namespace normtarget
