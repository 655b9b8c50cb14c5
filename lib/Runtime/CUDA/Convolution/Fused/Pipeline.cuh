// What the loaders and the multipliers of a block must agree on: the order of the work, and the
// ring of stages in shared memory through which it passes.
#pragma once

#include "CUDA/Barrier.cuh"
#include "CUDA/Convolution/Fused/Kernels.h"

namespace normrt::cuda {

/// A block's first groups of warps multiply, and the others load.
inline constexpr int kGroupThreads = 128, kProductGroups = 2;
inline constexpr int kProductThreads = kProductGroups * kGroupThreads;

/// What one block computes.
template <bool General> struct Share {
  /// Blocks that read the same pixels are neighbours, and meet in L2.
  __device__ explicit Share(const FusedParameters &p)
      : rank(blockIdx.x), slice(p.slices.peel(rank)), part(General ? p.parts.peel(rank) : 0) {}

  /// Among the shares of the packed filter.
  __device__ int piece(const FusedParameters &p) const {
    return General ? slice * p.parts.value + part : slice;
  }

  int rank;
  const int slice, part;
};

/// Consecutive output planes of one tile. With several taps along the march, it takes as many more
/// steps as the first plane needs.
template <bool General> struct March {
  /// The block's first.
  __device__ March(const FusedParameters &p, int rank)
      : unit(rank * p.unitsPerBlock), end(min(unit + p.unitsPerBlock, p.units)) {
    advance(p);
  }

  __device__ bool exists() const { return planes > 0; }
  __device__ __forceinline__ void advance(const FusedParameters &p) {
    sample = unit;
    firstPlane = p.depth.peel(sample);
    column = p.tilesAcross.peel(sample) * p.tileColumns;
    row = p.tilesDown.peel(sample) * p.tileRows;
    planes = min(p.depth.value - firstPlane, end - unit);
    unit += planes;
    if (General)
      firstPlane += p.stacks.peel(sample) * normtarget::kStackPlanes;
  }

  int unit, end;
  int sample, firstPlane, planes, row, column;
};

/// A block's shared memory, and one role's place in the ring.
class Ring {
public:
  __device__ Ring(const FusedParameters &p, char *shared)
      : p(p), shared(shared), base(sharedAddress(shared)) {}

  __device__ float *bias() const {
    return reinterpret_cast<float *>(shared + normtarget::kBarrierBytes);
  }
  __device__ uint32_t weights() const { return base + normtarget::kHeaderBytes; }
  __device__ uint32_t stage() const { return base + p.stagesOffset + slot * p.stageBytes; }

  __device__ int *table(int index) const {
    return reinterpret_cast<int *>(shared + p.tablesOffset + index * p.tableBytes);
  }

  /// A loader says which stage it will next wait to fill.
  __device__ void announce(const normtarget::Stage & /*stage*/, int /*round*/) {}

  __device__ void advance() {
    if (++slot == p.ring)
      slot = 0, lap ^= 1;
  }

protected:
  const FusedParameters &p;
  char *const shared;
  const uint32_t base;
  int slot = 0, lap = 0;
};

/// With its signals. `Loaders` groups take turns to fill it.
template <int Loaders> class BarrierRing : public Ring {
public:
  static constexpr int kLoaders = Loaders;
  using Ring::Ring;

  /// By one thread, before the block's first barrier.
  __device__ void initialize(int moreArrivals = 0) const {
    for (int index = 0; index < p.ring; ++index) {
      full(index).initialize(kGroupThreads + moreArrivals);
      empty(index).initialize(kProductThreads);
    }
  }

  /// A new barrier counts as having completed the phase before its first.
  __device__ void waitUntilEmpty() const { empty(slot).waitLong(lap ^ 1); }
  __device__ void markFull() const { full(slot).arrive(); }
  __device__ void waitUntilFull() const { full(slot).wait(lap); }
  __device__ void markEmpty() const { empty(slot).arrive(); }

protected:
  __device__ Barrier full(int index) const { return {base + 8 * index}; }
  __device__ Barrier empty(int index) const { return full(normtarget::kMaxRing + index); }
};

} // namespace normrt::cuda
