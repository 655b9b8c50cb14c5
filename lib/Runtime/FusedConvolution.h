// What a convolution with the work around it asks of a back end, once it is validated. No tensor
// here is empty.
#pragma once

#include "Recipe.h"

#include <optional>

namespace normrt {

/// With nothing around it but a bias and an activation.
struct PlainConvolution {
  /// `before` and `after` may differ.
  ConvolutionProblem problem;
  NormActivation activation;
  Operand input, filter;
  std::optional<Operand> bias;
  Operand output;
};

struct FusedSource {
  Operand tensor;
  std::optional<Operand> coefficients;
  NormActivation activation;
  Extent upsampling;
};

struct FusedConvolution {
  /// Has the sizes after upsampling, and `before` and `after` may differ.
  ConvolutionProblem problem;
  int32_t padMode;
  NormActivation activation;
  std::vector<FusedSource> sources;
  Operand filter;
  std::optional<Operand> bias;
  Operand output;

  struct Statistics {
    InstanceNormProblem problem;
    Operand scale, bias, coefficients;
  };
  std::optional<Statistics> statistics;
};

} // namespace normrt
