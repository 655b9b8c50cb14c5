#pragma once

#include <type_traits>

namespace normrt::cuda {

/// The sum over each aligned group of `threads` of a warp, in all of them, of a number or a pair.
template <class Value> __device__ __forceinline__ Value sumAcross(Value value, int threads) {
  for (int distance = threads / 2; distance > 0; distance /= 2) {
    if constexpr (std::is_arithmetic_v<Value>) {
      value += __shfl_xor_sync(~0U, value, distance);
    } else {
      value.x += __shfl_xor_sync(~0U, value.x, distance);
      value.y += __shfl_xor_sync(~0U, value.y, distance);
    }
  }
  return value;
}

} // namespace normrt::cuda
