#pragma once

#include "Core/Recipe.h"

#include <optional>

namespace normrt {

/// What follows the sums of a convolution or a matmul:
///
///     output = finalActivation(activation(sums * scale + bias) + residual)
///
/// It is rounded to the output's type, which for int8 quantises it. A kernel takes the steps that
/// it has, and declines any other. addEpilogue takes them all, as passes of their own.
struct Epilogue {
  /// One for each channel. A scale comes with an int8 filter, and may have a row for each sample.
  std::optional<Operand> scale, bias;
  Activation activation{};
  std::optional<Operand> residual;
  /// Only with a residual.
  Activation finalActivation{};
  Operand output;

  /// The first half of the next norm, from the output as it is stored.
  struct Statistics {
    InstanceNormProblem problem;
    Operand scale, bias, coefficients;
  };
  std::optional<Statistics> statistics;
  /// Of the output as it is stored.
  std::optional<Operand> extremes;

  bool changesSums() const { return scale || bias || activation.kind != NORM_IDENTITY || residual; }
  /// Whether a convolution's own float kernels have the steps: no scale, and a float output.
  bool suitsKernels() const {
    return !scale && output.tensor.isFloat() && isLeaky(finalActivation);
  }
};

} // namespace normrt
