// The matrix product that every supported GPU has: a warp multiplies 16 pixels by 8 columns, from
// registers. It is two chunks deep from sm_80 on, and one before.
#pragma once

#include "NormRuntime/NormRuntime.h"

#include <cstdint>

namespace normrt::cuda {

#if __CUDA_ARCH__ >= 800
inline constexpr int kInstructionChunks = 2;
#else
inline constexpr int kInstructionChunks = 1;
#endif

/// Squares of eight rows by one chunk, a word of each for every thread.
template <int Count> struct Squares {
  /// Thread 8 * s + r gives the address of row r of square s.
  __device__ __forceinline__ static Squares load(uint32_t address) {
    Squares squares;
    uint32_t *w = squares.words;
    // NOLINTBEGIN(bugprone-branch-clone): it does not read assembly.
    if constexpr (Count == 4)
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                   : "r"(address));
    else if constexpr (Count == 2)
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                   : "=r"(w[0]), "=r"(w[1])
                   : "r"(address));
    else
      asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                   : "=r"(w[0])
                   : "r"(address));
    // NOLINTEND(bugprone-branch-clone)
    return squares;
  }

  uint32_t words[Count];
};

/// The first and the last eight pixels, for each chunk in turn.
using PixelOperand = Squares<2 * kInstructionChunks>;

/// `columns` has a word for each chunk. Thread t gets, in sums[2 * r + e], column 2 * (t % 4) + e
/// of pixel 8 * r + t / 4.
template <NormType Type>
__device__ __forceinline__ void addWarpProduct(float (&sums)[4], const PixelOperand &pixels,
                                               const uint32_t *columns) {
  const uint32_t *w = pixels.words;
#if __CUDA_ARCH__ >= 800
#define NORM_PRODUCT(type)                                                                         \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                               \
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                      \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                 \
      : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(columns[0]), "r"(columns[1]))
  if constexpr (Type == NORM_F16) // NOLINT(bugprone-branch-clone): it does not read assembly.
    NORM_PRODUCT("f16");
  else
    NORM_PRODUCT("bf16");
#undef NORM_PRODUCT
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(w[0]), "r"(w[1]), "r"(columns[0]));
#endif
}

template <NormType Type>
__device__ __forceinline__ void addWarpProduct(int32_t (&sums)[4], const PixelOperand &pixels,
                                               const uint32_t *columns) {
  const uint32_t *w = pixels.words;
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(columns[0]), "r"(columns[1]));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half)
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(sums[2 * half]), "+r"(sums[2 * half + 1])
        : "r"(w[half]), "r"(columns[0]));
#endif
}

/// Whether this code multiplies the type. The host never asks for one that it does not.
template <NormType Type>
inline constexpr bool kHasWarpProduct = Type != NORM_BF16 || kInstructionChunks == 2;

} // namespace normrt::cuda
