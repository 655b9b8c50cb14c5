// Convolutions that move more data than they compute, where one launch with the bias and the
// activation beats a library call and a second pass. Tensors are channel-last, in whole vectors of
// 16 bytes. The inputs are x, the filter in x's type, and maybe an f32 bias.
#pragma once

#include "Core/Backend.h"

namespace normrt::cuda {

struct DirectProblem {
  NormType type;
  int64_t batch, inputChannels, outputChannels;
  /// The elements from one pixel to the next.
  int64_t inputPitch, outputPitch;
  WindowAxis axes[NORM_MAX_SPATIAL_RANK];
  Activation activation;
  bool hasBias;
  /// For the pointwise kernel: a last input with the output's type, dense, and a leaky relu after
  /// it.
  bool hasResidual;
  float finalSlope;
  /// For the depthwise kernel, without dilation. The axes still have the sizes of x and then of y.
  bool transposed;

  int64_t outputPixels() const {
    return batch * axes[0].outputSize * axes[1].outputSize * axes[2].outputSize;
  }
};

/// The filter is [taps][channels]. Positions along an axis fit an int.
Kernel depthwiseConvolution(const DirectProblem &problem, int multiprocessors);

/// In f16 or bf16. The filter is [output channels][input channels], and each count fits an int.
Kernel pointwiseConvolution(const DirectProblem &problem, int multiprocessors);

} // namespace normrt::cuda
