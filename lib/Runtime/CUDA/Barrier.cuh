// Barriers in shared memory, from sm_80 on. They count the threads that arrive, and from sm_90 on
// also bytes.
#pragma once

#include <cstdint>

namespace normrt::cuda {

__device__ __forceinline__ uint32_t sharedAddress(const void *pointer) {
  return uint32_t(__cvta_generic_to_shared(pointer));
}

struct Barrier {
  __device__ void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }
  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  __device__ void arriveAndExpect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
#if __CUDA_ARCH__ >= 900
  /// Until the phase of this parity is complete.
  __device__ void wait(int parity) const {
    asm volatile("{.reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                 "@!done bra AGAIN;}" ::"r"(address),
                 "r"(parity)
                 : "memory");
  }
  __device__ void waitLong(int parity) const { wait(parity); }
#else
  /// Its test does not suspend the warp, which would take turns from those that it waits for.
  __device__ void wait(int parity) const {
    asm volatile(
        "{.reg .pred done; AGAIN: mbarrier.test_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@done bra DONE; nanosleep.u32 20; bra AGAIN; DONE: }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
  /// The pause grows, which takes a register. Otherwise the tests would flood compute-sanitizer.
  __device__ void waitLong(int parity) const {
    asm volatile("{.reg .pred done; .reg .u32 pause, more; mov.u32 pause, 20;"
                 "AGAIN: mbarrier.test_wait.parity.shared::cta.b64 done, [%0], %1; @done bra DONE;"
                 "nanosleep.u32 pause; shr.u32 more, pause, 4; add.u32 pause, pause, more;"
                 "min.u32 pause, pause, 1000000; bra AGAIN; DONE: }" ::"r"(address),
                 "r"(parity)
                 : "memory");
  }
#endif

  uint32_t address;
};

} // namespace normrt::cuda
