// Every kind of ONNX's Resize along one axis of a static size, as a table of taps and weights.
#pragma once

#include "Import/Node.h"

namespace mlir::norm::importer {

/// The first are those of `Coordinates`.
enum class Placement : uint8_t {
  Asymmetric,
  HalfPixel,
  PyTorchHalfPixel,
  AlignCorners,
  Symmetric,
  Centre,
  Crop
};

struct Resampling {
  Sampling sampling;
  bool isCubic = false, antialiases = false, excludesOutside = false;
  Placement placement = Placement::Asymmetric;
  float cubicCoefficient = -0.75F, beyondCrop = 0;
};

struct ResampledAxis {
  int64_t axis = 0, from = 0, to = 0;
  float scale = 1;
  std::pair<double, double> crop{0, 1};
};

Value resample(Node &node, Value input, const Resampling &how, const ResampledAxis &along);

} // namespace mlir::norm::importer
