// Hopper's barriers in shared memory, which count both threads and bytes that arrive.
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
  /// Until the phase of this parity is complete.
  __device__ void wait(int parity) const {
    asm volatile("{.reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                 "@!done bra AGAIN;}" ::"r"(address),
                 "r"(parity)
                 : "memory");
  }

  uint32_t address;
};

} // namespace normrt::cuda
