// Integer helpers, and the marker of code that both back ends compile.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define NORM_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define NORM_HOST_DEVICE inline
#endif

namespace normrt {

NORM_HOST_DEVICE constexpr int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
NORM_HOST_DEVICE constexpr int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }

NORM_HOST_DEVICE constexpr int64_t clampIndex(int64_t value, int64_t lowest, int64_t highest) {
  return value < lowest ? lowest : value > highest ? highest : value;
}

constexpr int64_t nextPowerOfTwo(int64_t value) {
  int64_t power = 1;
  while (power < value)
    power *= 2;
  return power;
}

} // namespace normrt
