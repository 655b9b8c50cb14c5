// A leaky relu on all the elements of a word at once, after they are rounded.
#pragma once

#include "CUDA/Vectors.cuh"

namespace normrt::cuda {

template <NormType Type> struct PackedLeaky {
  static_assert(Type == NORM_F16 || Type == NORM_BF16);

  __device__ __forceinline__ static uint32_t slopes(float slope) {
    return Pack<Type, 2>::round({}, {slope, slope}).words[0];
  }

#if __CUDA_ARCH__ >= 800
  // NOLINTBEGIN(bugprone-branch-clone): it does not read assembly.
  /// With a slope in (0, 1] it is a maximum. A slope of 0 would leave minus infinity as it is.
  __device__ __forceinline__ static uint32_t leakyRelu(uint32_t word, uint32_t slopes) {
    if constexpr (Type == NORM_F16)
      asm("{.reg .b32 low; mul.f16x2 low, %0, %1; max.f16x2 %0, %0, low;}"
          : "+r"(word)
          : "r"(slopes));
    else // Before sm_90 bf16 has no product of its own. Adding minus zero changes nothing.
      asm("{.reg .b32 low; fma.rn.bf16x2 low, %0, %1, %2; max.bf16x2 %0, %0, low;}"
          : "+r"(word)
          : "r"(slopes), "r"(0x80008000));
    return word;
  }

  __device__ __forceinline__ static uint32_t relu(uint32_t word) {
    if constexpr (Type == NORM_F16)
      asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(word) : "r"(0));
    else
      asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(word) : "r"(0));
    return word;
  }
  // NOLINTEND(bugprone-branch-clone)
#else
  // sm_75 has no packed maximum, and runs only f16. A NaN that was just rounded has no sign.
  __device__ __forceinline__ static uint32_t leakyRelu(uint32_t word, uint32_t slopes) {
    uint32_t low = 0;
    asm("mul.f16x2 %0, %1, %2;" : "=r"(low) : "r"(word), "r"(slopes));
    return relu(word) | (low & negatives(word));
  }

  __device__ __forceinline__ static uint32_t relu(uint32_t word) { return word & ~negatives(word); }

  /// Fills each element with its sign bit.
  __device__ __forceinline__ static uint32_t negatives(uint32_t word) {
    asm("prmt.b32 %0, %0, 0, 0xbb99;" : "+r"(word));
    return word;
  }
#endif
};

} // namespace normrt::cuda
