// The instance norm kernels, and the way that two of them share out a tensor.
#pragma once

#include "Backend.h"
#include "CUDA/Divisor.h"

namespace normrt::cuda {

/// A unit is a slab, or a band of a slab's lanes. A team of blocks sweeps down it, each thread in a
/// fixed column, so that position i of all of a thread's vectors belongs to one channel.
///
/// If the lanes are no whole number of vectors, the unit is `flat`: a row of threads spans as many
/// pixels as make one, and the elements outside the slab's aligned vectors are done one by one.
struct NormTiling {
  /// `bandWidth` is in vectors. For a flat unit it must be the period of the lanes.
  NormTiling(const Geometry &geometry, int vectorSize, int bandWidth, int threads, int team);

  int vectorSize, width, threads, team;
  bool flat;
  /// Of one unit.
  int lanes;
  int rowsPerBlock;
  int64_t units;
  /// In vectors: from a row of threads to the next, and from a thread's vector to its next.
  int64_t pitch, stride;
  /// The fewest and the most vectors that a thread with a column has.
  int64_t fewestSweeps, sweeps;
  Divisor bands, blocks;

  /// The float2 of shared memory in which a block adds up its threads' sums.
  NORM_HOST_DEVICE int partialRows() const { return width < 32 ? threads / 32 : rowsPerBlock; }
  NORM_HOST_DEVICE int partialCount() const { return partialRows() * width * vectorSize; }
  NORM_HOST_DEVICE static int skewed(int partial) { return partial + partial / 16; }
  /// Pivots, gains, offsets, totals and partial sums.
  NORM_HOST_DEVICE int bookkeepingBytes() const {
    return int(roundUp(int64_t{lanes} * 20 + (skewed(partialCount()) + 1) * int64_t{8}, 16));
  }
};

/// How the blocks of a team wait for each other.
enum class Team : uint8_t { Block, Cluster, Grid };

/// One launch, which keeps as much of the input on the chip as fits between summing and applying.
struct ResidentPlan {
  static constexpr int kMaxThreads = 512;
  /// Vectors that a thread holds in registers.
  NORM_HOST_DEVICE static constexpr int batchSize(NormType type) {
    return type == NORM_I8 ? 24 : 16;
  }
  static bool supports(const InstanceNormProblem &problem);

  NormTiling tiling;
  Team kind;
  /// Units at work at once.
  int64_t teams;
  /// Vectors that a thread holds in shared memory.
  int sharedSlots;
  /// What fits in neither is read again. Of that, this many batches are left in L2.
  int batchesInL2;
  int64_t sharedBytes;
  int experiment = 0;
};

Kernel residentNorm(const InstanceNormProblem &problem, const ResidentPlan &plan);

/// Three launches: sums, coefficients, apply. It reads the input twice, and takes any problem.
Kernel splitNorm(const InstanceNormProblem &problem, const NormTiling &tiling);

/// For a linear tensor whose groups each fit the registers of at most one block.
bool rowsSupport(const InstanceNormProblem &problem);
Kernel rowsNorm(const InstanceNormProblem &problem);

} // namespace normrt::cuda
