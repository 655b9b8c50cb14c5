// The arithmetic of L2 normalisation that both back ends share.
#pragma once

#include "Arithmetic.h"
#include "NormRuntime/NormRuntime.h"

#include <cfloat>
#include <cmath>

namespace normrt {

/// One over the length of a vector with this sum of squares, or 0 if it has no length.
/// Compute (x * factor) * weight in that order: factor * weight can overflow.
template <class Real>
NORM_HOST_DEVICE float l2Factor(Real squares, float epsilon, int32_t epsilonPlace) {
  Real length = std::sqrt(epsilonPlace == NORM_EPSILON_IN_ROOT ? squares + epsilon : squares);
  if (epsilonPlace == NORM_EPSILON_AFTER_ROOT)
    length += epsilon;
  // Unlike fmax, this keeps a NaN.
  if (epsilonPlace == NORM_EPSILON_AS_FLOOR && length < epsilon)
    length = epsilon;
  return length < FLT_MIN ? 0 : float(1 / length);
}

} // namespace normrt
