// Vector accesses that tell L2 how soon their data is needed again. Before sm_80 they are plain.
#pragma once

#include "CUDA/Vectors.cuh"

namespace normrt::cuda {

enum class Reuse : uint8_t { Never, Normal };

class CacheHint {
public:
  __device__ explicit CacheHint([[maybe_unused]] Reuse reuse) {
#if __CUDA_ARCH__ >= 800
    uint64_t never = 0, normal = 0;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(never));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
    policy = reuse == Reuse::Never ? never : normal;
#endif
  }

  template <class Vector>
  __device__ __forceinline__ void load(Vector &to, const Vector *from) const {
#if __CUDA_ARCH__ >= 800
    uint32_t *w = to.words;
    static_assert(Vector::kBytes == 16);
    asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0,%1,%2,%3}, [%4], %5;"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(from), "l"(policy));
#else
    to = *from;
#endif
  }

  template <class Vector>
  __device__ __forceinline__ void store(Vector *to, const Vector &from) const {
#if __CUDA_ARCH__ >= 800
    const uint32_t *w = from.words;
    static_assert(Vector::kBytes == 16);
    asm volatile("st.global.L2::cache_hint.v4.u32 [%4], {%0,%1,%2,%3}, %5;" ::"r"(w[0]), "r"(w[1]),
                 "r"(w[2]), "r"(w[3]), "l"(to), "l"(policy));
#else
    *to = from;
#endif
  }

  /// The data is there once this thread has waited for the batch.
  template <class Vector>
  __device__ __forceinline__ void copyToShared(Vector *to, const Vector *from) const {
    static_assert(Vector::kBytes == 16);
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(
                     uint32_t(__cvta_generic_to_shared(to))),
                 "l"(from), "l"(policy)
                 : "memory");
#else
    *to = *from;
#endif
  }

  __device__ __forceinline__ static void endBatch() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
  }

  /// For all but the newest `Pending`.
  template <int Pending> __device__ __forceinline__ static void waitForBatches() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
  }

private:
  [[maybe_unused]] uint64_t policy = 0;
};

} // namespace normrt::cuda
