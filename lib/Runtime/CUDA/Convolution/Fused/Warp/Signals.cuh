// How the warps of mma.sync's loop tell each other that a stage is full or empty.
#pragma once

#include "CUDA/Convolution/Fused/Pipeline.cuh"

namespace normrt::cuda {

/// One of a block's sixteen barriers, at which this many threads meet.
template <int Threads> struct NamedBarrier {
  __device__ void wait() const {
    asm volatile("barrier.sync %0, %1;" ::"r"(number), "n"(Threads) : "memory");
  }
  __device__ void arrive() const {
    asm volatile("barrier.arrive %0, %1;" ::"r"(number), "n"(Threads) : "memory");
  }

  int number;
};

/// Each team turns its pages of the filter at one. The ring's come after them.
inline constexpr int kFirstPageBarrier = 1, kFirstRingBarrier = 3;

#if __CUDA_ARCH__ >= 800

template <class Sums, int Loaders> struct WarpRing : BarrierRing<Loaders> {
  using BarrierRing<Loaders>::BarrierRing;

  __device__ void open() {}
  __device__ void waitUntilFull(int /*team*/) const { BarrierRing<Loaders>::waitUntilFull(); }
  __device__ void close(int /*loader*/) {}
};

#else

/// sm_75 has no barriers in shared memory. Named ones have no phases, so each slot must always be
/// filled by the same group. Each team waits at its own, so that one's epilogue can hide behind the
/// other's products.
template <class Sums, int Loaders> class WarpRing : public Ring {
public:
  static constexpr int kLoaders = Loaders;
  using Ring::Ring;

  __device__ void initialize() const {}
  /// By the multipliers, before their first stage.
  __device__ void open() {
    for (int index = 0; index < p.ring; ++index, advance())
      markEmpty();
  }

  __device__ void waitUntilEmpty() const { empty().wait(); }
  __device__ void markFull() const {
#pragma unroll
    for (int team = 0; team < Sums::kTeams; ++team)
      full(team).arrive();
  }
  __device__ void waitUntilFull(int team) const { full(team).wait(); }
  __device__ void markEmpty() const { empty().arrive(); }

  /// By each group of loaders, so that no barrier is left half way.
  __device__ void close(int loader) {
    for (int index = 0; index < p.ring; ++index, advance())
      if (index % Loaders == loader)
        waitUntilEmpty();
  }

private:
  static_assert(kFirstRingBarrier + 3 * normtarget::kMaxRing <= 16);
  __device__ NamedBarrier<kProductThreads + kGroupThreads> empty() const {
    return {kFirstRingBarrier + 3 * slot};
  }
  __device__ NamedBarrier<Sums::kTeamThreads + kGroupThreads> full(int team) const {
    return {kFirstRingBarrier + 3 * slot + 1 + team};
  }
};

#endif

} // namespace normrt::cuda
