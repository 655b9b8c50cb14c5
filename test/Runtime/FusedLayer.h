// A fused convolution in short, and the case that fills it with random numbers.
#pragma once

#include "Cases.h"
#include "Random.h"

namespace normtest {

/// Lists have an entry for each spatial axis, or none for the default.
struct FusedLayer {
  struct Source {
    int64_t channels;
    /// If set, the source has coefficients.
    std::optional<NormActivation> activation;
    Shape upsampling;
    /// By default channel-last with zeros in its padding, in the filter's type.
    std::optional<Format> format;
  };

  std::vector<Source> sources;
  int64_t outputChannels;
  Shape taps;
  /// After upsampling.
  Shape sizes;
  int64_t batch = 1;
  Shape strides, dilations;
  /// By default half a window, or none if transposed.
  Shape padBefore, padAfter;
  bool reflects = false, transposed = false, hasBias = false;
  NormActivation activation{};
  /// By default channel-last, in the filter's type.
  std::optional<Format> output;
  bool hasStatistics = false;
  int64_t groups = 0;
  bool hasConstantWeights = true;
  /// If set, a residual is added to the output, or to the lone source, and then this is applied.
  std::optional<NormActivation> afterResidual, afterSourceResidual;
  /// For a filter in f32.
  int64_t mostPixelsInF16 = 0;
  bool findsExtremes = false;
};

inline FusedLayer::Source normalised(int64_t channels,
                                     NormActivation activation = {NORM_LEAKY_RELU, 0.01F}) {
  return {channels, activation};
}

inline FusedLayer::Source linear(int64_t channels, NormType type) {
  return {.channels = channels, .format = Format{type}};
}

/// `edit` may change the inputs before the reference sees them.
Case randomCase(Random &random, const FusedLayer &layer, NormType filterType,
                const std::function<void(std::vector<Tensor> &inputs)> &edit = {});

/// With an int8 filter. Its numbers are so chosen that only quantising and storing round, so the
/// result is exact. Activations may have only slopes of 0, 1/4 and 1.
Case randomInt8Case(Random &random, const FusedLayer &layer);

} // namespace normtest
