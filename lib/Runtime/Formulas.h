// Arithmetic on single values that both back ends share.
#pragma once

#include "Arithmetic.h"
#include "NormRuntime/NormRuntime.h"

#include <cmath>

namespace normrt {

/// An element of a group near its mean. Sums are taken about it, so that a large mean costs no
/// accuracy and a constant group sums to exactly zero. The median of three scattered elements
/// keeps an outlier, such as a zero-padded corner, from being that element.
/// `read(channel, pixel)` counts channels from the group's first.
template <class Read> NORM_HOST_DEVICE float choosePivot(int64_t channels, int64_t plane, Read read) {
  float a = read(0, plane * 53 / 256);
  float b = read(channels / 2, plane * 139 / 256);
  float c = read(channels - 1, plane * 199 / 256);
  return fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
}

/// The norm of one channel: z = (x - pivot) * gain + offset.
struct ChannelAffine {
  float pivot, gain, offset;
};

/// From a group's mean of (x - pivot) and of its square. `step` is what a stored 1 stands for.
template <class Real>
NORM_HOST_DEVICE ChannelAffine normAffine(float pivot, Real mean, Real meanSquare, float step,
                                          float epsilon, float scale, float bias) {
  Real variance = meanSquare - mean * mean;
  Real spread = (variance < 0 ? 0 : variance) * step * step + epsilon;
  Real gain = spread == 0 ? 0 : scale * step / std::sqrt(spread);
  return {pivot, float(gain), float(bias - mean * gain)};
}

/// Identity, relu and leaky relu differ only in their slope below zero.
NORM_HOST_DEVICE bool isLeaky(NormActivation activation) {
  return activation.kind <= NORM_LEAKY_RELU;
}

NORM_HOST_DEVICE float negativeSlope(NormActivation activation) {
  return activation.kind == NORM_IDENTITY ? 1 : activation.kind == NORM_RELU ? 0 : activation.alpha;
}

} // namespace normrt
