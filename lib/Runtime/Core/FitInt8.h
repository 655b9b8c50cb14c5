// The arithmetic of fitting a sample into int8, which both back ends share.
#pragma once

#include "Core/Backend.h"
#include "Core/Formulas.h"

namespace normrt {

struct Extremes {
  float lowest, highest;

  NORM_HOST_DEVICE void include(Extremes other) {
    lowest = minKeepingNaN(lowest, other.lowest);
    highest = maxKeepingNaN(highest, other.highest);
  }
};

/// A problem with its buffers. Channels count through all the sources.
class Int8Fit {
public:
  Int8Fit(const FitInt8Problem &problem, const KernelArguments &arguments)
      : problem(problem), ranges(static_cast<const float *>(arguments.inputs[0])),
        steps(static_cast<const float *>(arguments.inputs[1])),
        scales(static_cast<float *>(arguments.outputs[0])) {
    const void *const *input = arguments.inputs + 2;
    for (int index = 0; index < problem.sourceCount; ++index) {
      extremes[index] = static_cast<const Extremes *>(*input++);
      if (problem.sources[index].hasCoefficients)
        given[index] = static_cast<const ChannelAffine *>(*input++);
      fitted[index] = static_cast<ChannelAffine *>(arguments.outputs[1 + index]);
      channels += problem.sources[index].channels;
    }
  }

  /// The largest magnitude among the channels from `first` on, `stride` apart, in units of their
  /// ranges.
  NORM_HOST_DEVICE float findLargest(int64_t sample, int64_t first, int64_t stride) const {
    float largest = 0;
    for (int64_t channel = first; channel < channels; channel += stride) {
      const Place place = locate(sample, channel);
      const ChannelAffine affine = affineAt(place);
      const Extremes ends = extremes[place.source][place.index];
      for (int end = 0; end < 2; ++end) {
        const float z =
            ((end == 0 ? ends.lowest : ends.highest) - affine.pivot) * affine.gain + affine.offset;
        const float y = z < 0 ? z * problem.sources[place.source].slope : z;
        largest = maxKeepingNaN(largest, fabsf(y) / ranges[channel]);
      }
    }
    return largest;
  }

  /// The same share of the results, from the largest of all channels.
  NORM_HOST_DEVICE void store(int64_t sample, int64_t first, int64_t stride, float largest) const {
    // So small a sample is zero for every purpose, and its factor might not be finite.
    constexpr float kHighestCode = 127, kNegligible = 1e-20F;
    const bool isFinite = largest < INFINITY;
    const float factor = isFinite && largest > kNegligible ? kHighestCode / largest : 0;
    for (int64_t channel = first; channel < channels; channel += stride) {
      const Place place = locate(sample, channel);
      const ChannelAffine affine = affineAt(place);
      const float own = factor / ranges[channel];
      fitted[place.source][place.index] = {affine.pivot, affine.gain * own, affine.offset * own};
    }
    for (int64_t channel = first; channel < problem.outputChannels; channel += stride)
      scales[sample * problem.outputChannels + channel] =
          isFinite ? steps[channel] * (largest / kHighestCode) : NAN;
  }

private:
  struct Place {
    int source;
    int64_t index;
  };

  NORM_HOST_DEVICE Place locate(int64_t sample, int64_t channel) const {
    const int64_t before = problem.sources[0].channels;
    return channel < before ? Place{0, sample * before + channel}
                            : Place{1, sample * problem.sources[1].channels + channel - before};
  }
  NORM_HOST_DEVICE ChannelAffine affineAt(Place place) const {
    return given[place.source] ? given[place.source][place.index] : ChannelAffine{0, 1, 0};
  }

  FitInt8Problem problem;
  int64_t channels = 0;
  const float *ranges, *steps;
  float *scales;
  const Extremes *extremes[NORM_MAX_SOURCES]{};
  const ChannelAffine *given[NORM_MAX_SOURCES]{};
  ChannelAffine *fitted[NORM_MAX_SOURCES]{};
};

} // namespace normrt
