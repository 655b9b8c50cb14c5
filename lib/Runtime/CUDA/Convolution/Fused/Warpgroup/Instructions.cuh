// Hopper's asynchronous matrix product: 64 pixels by two chunks, times two chunks by N columns.
#pragma once

#include "NormRuntime/NormRuntime.h"

#include <cstdint>

namespace normrt::cuda {

/// Describes an operand in shared memory, unswizzled, in chunks. Eight rows of a chunk are
/// neighbours. Moving the operand is adding to the low word.
struct MatrixOperand {
  __device__ MatrixOperand(uint32_t address, int toNextChunk, int toNextEightRows)
      : low(address / 16 | toNextChunk << 16), high(toNextEightRows) {}
  __device__ uint64_t plus(int chunks) const { return uint64_t{high} << 32 | (low + chunks); }

  uint32_t low, high;
};

#define NORM_FOUR(as, i) as(sums[i]), as(sums[(i) + 1]), as(sums[(i) + 2]), as(sums[(i) + 3])
#define NORM_NAMES_16 "%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17"
#define NORM_NAMES_24 NORM_NAMES_16 ",%18,%19,%20,%21,%22,%23,%24,%25"
#define NORM_NAMES_28 NORM_NAMES_24 ",%26,%27,%28,%29"
#define NORM_NAMES_32 NORM_NAMES_28 ",%30,%31,%32,%33"
#define NORM_NAMES_36 NORM_NAMES_32 ",%34,%35,%36,%37"
#define NORM_NAMES_48 NORM_NAMES_36 ",%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49"
#define NORM_NAMES_64                                                                              \
  NORM_NAMES_48 ",%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65"
#define NORM_SUMS_16(as) NORM_FOUR(as, 0), NORM_FOUR(as, 4), NORM_FOUR(as, 8), NORM_FOUR(as, 12)
#define NORM_SUMS_24(as) NORM_SUMS_16(as), NORM_FOUR(as, 16), NORM_FOUR(as, 20)
#define NORM_SUMS_28(as) NORM_SUMS_24(as), NORM_FOUR(as, 24)
#define NORM_SUMS_32(as) NORM_SUMS_28(as), NORM_FOUR(as, 28)
#define NORM_SUMS_36(as) NORM_SUMS_32(as), NORM_FOUR(as, 32)
#define NORM_SUMS_48(as) NORM_SUMS_36(as), NORM_FOUR(as, 36), NORM_FOUR(as, 40), NORM_FOUR(as, 44)
#define NORM_SUMS_64(as)                                                                           \
  NORM_SUMS_48(as), NORM_FOUR(as, 48), NORM_FOUR(as, 52), NORM_FOUR(as, 56), NORM_FOUR(as, 60)
// The operands count as outputs so that they come first, and have the same numbers for every N.
#define NORM_PRODUCT(count, shape, types)                                                          \
  asm volatile("wgmma.mma_async.sync.aligned." shape ".f32." types " {" NORM_NAMES_##count         \
               "}, %0, %1, 1, 1, 1, 0, 0;"                                                         \
               : "+l"(pixels), "+l"(weights), NORM_SUMS_##count("+f"))
#define NORM_DEFINE_PRODUCT(count, shape)                                                          \
  template <NormType Type>                                                                         \
  __device__ __forceinline__ void addProduct(float (&sums)[count], uint64_t pixels,                \
                                             uint64_t weights) {                                   \
    if constexpr (Type == NORM_F16)                                                                \
      NORM_PRODUCT(count, shape, "f16.f16");                                                       \
    else                                                                                           \
      NORM_PRODUCT(count, shape, "bf16.bf16");                                                     \
  }

// NOLINTBEGIN(bugprone-branch-clone): it does not read assembly.
NORM_DEFINE_PRODUCT(16, "m64n32k16")
NORM_DEFINE_PRODUCT(24, "m64n48k16")
NORM_DEFINE_PRODUCT(28, "m64n56k16")
NORM_DEFINE_PRODUCT(32, "m64n64k16")
NORM_DEFINE_PRODUCT(36, "m64n72k16")
NORM_DEFINE_PRODUCT(48, "m64n96k16")
NORM_DEFINE_PRODUCT(64, "m64n128k16")
// NOLINTEND(bugprone-branch-clone)

#define NORM_DEFINE_INT8_PRODUCT(count, shape)                                                     \
  template <NormType Type>                                                                         \
  __device__ __forceinline__ void addProduct(int32_t (&sums)[count], uint64_t pixels,              \
                                             uint64_t weights) {                                   \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".s32.s8.s8 {" NORM_NAMES_##count           \
                 "}, %0, %1, 1;"                                                                   \
                 : "+l"(pixels), "+l"(weights), NORM_SUMS_##count("+r"));                          \
  }

NORM_DEFINE_INT8_PRODUCT(16, "m64n32k32")
NORM_DEFINE_INT8_PRODUCT(32, "m64n64k32")
NORM_DEFINE_INT8_PRODUCT(48, "m64n96k32")
NORM_DEFINE_INT8_PRODUCT(64, "m64n128k32")

/// Keeps the compiler from moving reads and writes of the sums across this point.
template <int Count> __device__ __forceinline__ void pin(float (&sums)[2][Count]) {
#pragma unroll
  for (int index = 0; index < 2 * Count; ++index)
    asm volatile("" : "+f"(sums[index / Count][index % Count])::"memory");
}

template <int Count> __device__ __forceinline__ void pin(int32_t (&sums)[2][Count]) {
#pragma unroll
  for (int index = 0; index < 2 * Count; ++index)
    asm volatile("" : "+r"(sums[index / Count][index % Count])::"memory");
}

__device__ __forceinline__ void beginProducts() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commitProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <class Sums> __device__ __forceinline__ void finishProducts(Sums &sums) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

} // namespace normrt::cuda
