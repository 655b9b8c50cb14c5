// The instance norm kernels, and the way that two of them share out a tensor.
#pragma once

#include "CUDA/Divisor.h"
#include "Core/Backend.h"
#include "Core/Formulas.h"

namespace normrt::cuda {

/// A unit is a slab, or a band of a slab's lanes. A team of blocks sweeps down it, each thread in a
/// fixed column, so that position i of all of a thread's vectors belongs to one channel.
///
/// If the lanes are no whole number of vectors, the unit is `flat`: a row of threads spans as many
/// pixels as make one, and the elements outside the slab's aligned vectors are done one by one.
struct NormTiling {
  /// `bandWidth` is in vectors. For a flat unit it must be the period of the lanes. A block needs a
  /// thread for each lane of a unit.
  NormTiling(const InstanceNormProblem &problem, int vectorSize, int bandWidth, int threads,
             int team);

  /// Elements before a slab's first vector, and after its last.
  static constexpr int kMaxEdges = 32;

  int vectorSize, threads, rowsPerBlock, units;
  bool flat, isPadded;
  /// `lanes` are those of one unit.
  SmallDivisor width, lanes, team, bands, blocks, channelsPerGroup;
  /// A channel's block is channel >> blockBits.
  int blockBits;
  /// The fewest and the most vectors that a thread with a column has.
  int fewestSweeps, sweeps;
  /// In vectors: from a row of threads to the next, and from a thread's vector to its next.
  int64_t pitch, stride;
  /// In elements.
  int64_t outputStride, slabSize, pivotPixels[kPivotSamples];
  /// One over the size of a group.
  float share;

  /// A warp adds up its rows until this many threads are left. The rest is done in shared memory.
  int span;
  /// The sums that the threads leave there for each lane, and the power of two that add them up.
  int partsPerLane, helperBits;

  NORM_HOST_DEVICE static int skewed(int partial) { return partial + partial / 16; }
  /// Where the partial sums start in shared memory, after the values that each lane has.
  NORM_HOST_DEVICE int partialsOffset() const { return kMaxEdges * 8 + (lanes.value + 3) / 4 * 80; }
  int bookkeepingBytes;
};

/// How the blocks of a team wait for each other.
enum class Team : uint8_t { Block, Cluster, Grid };

/// One launch, which keeps as much of the input on the chip as fits between summing and applying.
struct ResidentPlan {
  static constexpr int kMaxThreads = 512;
  /// A thread's vectors travel in pairs, of which this many are on their way at once.
  static constexpr int kPairsInFlight = 3;
  NORM_HOST_DEVICE static constexpr int mostPairsInRegisters(NormType type) {
    return type == NORM_I8 ? 3 : 8;
  }
  static bool supports(const InstanceNormProblem &problem);

  NormTiling tiling;
  Team kind;
  /// Units at work at once.
  int teams;
  /// Of a thread's pairs, the first stay in registers and the last in shared memory. Those between
  /// are read again, and the last of them are left in L2.
  int pairs, inRegisters, inShared, inL2;
  /// Shared memory holds the tiling's bookkeeping, the sums from the team, and the vectors.
  int slotsOffset, sharedBytes;

  /// The sums for each lane that a block gets from its team.
  static int inboxParts(const NormTiling &tiling, Team kind) {
    int perRound = tiling.threads / tiling.lanes.value, team = tiling.team.value;
    return kind == Team::Block ? 0 : kind == Team::Cluster || team < perRound ? team : perRound;
  }
};

Kernel residentNorm(const InstanceNormProblem &problem, const ResidentPlan &plan);

enum class NormPart : uint8_t { Whole, Statistics, Apply };

/// Three launches: sums, coefficients, apply. It reads the input twice, and takes any problem.
Kernel splitNorm(const InstanceNormProblem &problem, const NormTiling &tiling, NormPart part);

/// For a small channel-last tensor without padding, whose activations are leaky relus.
bool suitsShortApply(const InstanceNormProblem &problem);
Kernel shortApply(const InstanceNormProblem &problem);

/// For a linear tensor whose groups each fit the registers of at most one block.
bool rowsSupport(const InstanceNormProblem &problem);
Kernel rowsNorm(const InstanceNormProblem &problem);

} // namespace normrt::cuda
