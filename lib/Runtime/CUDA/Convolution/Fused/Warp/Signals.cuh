// How the warps of mma.sync's loop tell each other that a stage is full or empty.
#pragma once

#include "CUDA/Convolution/Fused/Pipeline.cuh"

namespace normrt::cuda {

/// One of a block's sixteen barriers, at which this many threads meet.
template <int Threads> struct NamedBarrier {
  __device__ void wait() const {
    asm volatile("barrier.sync %0, %1;" ::"r"(number), "n"(Threads) : "memory");
  }

  int number;
};

#if __CUDA_ARCH__ >= 800

template <int Loaders> struct WarpRing : BarrierRing<Loaders> {
  using BarrierRing<Loaders>::BarrierRing;

  __device__ void openForProducts(int /*group*/) {}
  __device__ void closeForProducts() const {}
  __device__ void openForLoads(int /*loader*/) const {}
  __device__ void closeForLoads(int /*nextStage*/) const {}
};

#else

/// sm_75 has no barriers in shared memory, so the whole block meets between any two stages, and the
/// ring has two slots. The first group of multipliers meets just before a stage's products, and the
/// second just after. So each one's epilogue hides behind the other's products.
template <int Loaders> class WarpRing : public Ring {
public:
  static constexpr int kLoaders = Loaders;
  using Ring::Ring;

  __device__ void initialize() const {}

  __device__ void openForProducts(int group) {
    meetsFirst = group == 0;
    meet();
    markEmpty();
  }
  __device__ void waitUntilFull() const { meetIf(meetsFirst); }
  __device__ void markEmpty() const { meetIf(!meetsFirst); }
  __device__ void closeForProducts() const { waitUntilFull(); }

  __device__ void openForLoads(int loader) const { meetIf(loader == 1); }
  __device__ void waitUntilEmpty() const { meet(); }
  /// A lone group first starts its next loads.
  __device__ void markFull() const { meetIf(Loaders == 2); }
  /// `nextStage` is the one that the group would load next, counted from the end.
  __device__ void closeForLoads(int nextStage) const {
    meetIf(nextStage == 0);
    meet();
  }

private:
  __device__ static void meet() { asm volatile("barrier.sync 0;" ::: "memory"); }
  __device__ static void meetIf(bool isTime) {
    if (isTime)
      meet();
  }

  bool meetsFirst = false;
};

#endif

} // namespace normrt::cuda
