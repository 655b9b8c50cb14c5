#pragma once

#include "Arithmetic.h"

namespace normrt::cuda {

/// Divides by multiplying. The GPU has no integer divider, and sizes are 64 bits wide.
struct Divisor {
  Divisor() = default;
  explicit Divisor(int64_t value) : value(value), reciprocal(UINT64_MAX / uint64_t(value)) {}

#ifdef __CUDACC__
  /// Divides `number`, which is not negative, in place. Returns the remainder.
  __device__ int64_t peel(int64_t &number) const {
    auto quotient = int64_t(__umul64hi(number, reciprocal));
    int64_t remainder = number - quotient * value;
    bool isShort = remainder >= value;
    number = quotient + (isShort ? 1 : 0);
    return isShort ? remainder - value : remainder;
  }
#endif

  int64_t value = 1;
  uint64_t reciprocal = UINT64_MAX;
};

} // namespace normrt::cuda
