// Instance norm in one launch. Reading the input twice costs half as much again as a copy, so each
// thread keeps its first vectors in shared memory and its last batch in registers while its team
// agrees on the statistics. What lies between is read again, the most recent first, from L2.
#include "CUDA/CacheHints.cuh"
#include "CUDA/InstanceNorm/Parts.cuh"

#include <cooperative_groups.h>

namespace normrt::cuda {
namespace {

namespace cg = cooperative_groups;

struct ResidentParameters {
  InstanceNormProblem problem;
  ResidentPlan plan;
  NormPointers pointers;
  /// Of the vectors that are not in shared memory. The first may be short.
  int batches;
};

/// An epilogue beside the activations' own kinds: leaky relu, residual, leaky relu.
constexpr int kWithResidual = -1;

template <NormType In, NormType Out> class ResidentUnit {
  static constexpr int kSize = vectorSize(In), kBatch = ResidentPlan::batchSize(In);
  using Share = UnitShare<In, kSize>;
  using Vector = Pack<In, kSize>;
  using Result = Pack<Out, kSize>;

public:
  __device__ ResidentUnit(const ResidentParameters &p, int64_t unit, int rank, char *shared)
      : p(p), tiling(p.plan.tiling), unit(unit), share(p.problem, tiling, p.pointers, unit, rank, shared),
        slots(reinterpret_cast<Vector *>(shared + tiling.bookkeepingBytes()) + threadIdx.x) {}

  __device__ __forceinline__ void run() {
    sum();
    computeAffines(sumTeam());
    share.applyToEdges();
    int epilogue = p.problem.hasResidual             ? kWithResidual
                   : isLeaky(p.problem.activation) ? NORM_LEAKY_RELU
                                                   : p.problem.activation.kind;
    constexpr int kResidualIfSupported = In == Out && In != NORM_I8 ? kWithResidual : NORM_SILU;
    withConstant<NORM_LEAKY_RELU, NORM_HARDSWISH, NORM_SILU, kResidualIfSupported>(
        epilogue, [&](auto kind) { apply<decltype(kind)::value>(); });
#if __CUDA_ARCH__ >= 900
    // A block's shared memory must outlast its team's reads of it.
    if (p.plan.kind == Team::Cluster)
      cg::this_cluster().barrier_wait();
#endif
  }

private:
  /// Some of the thread's vectors, by their sweeps.
  struct Range {
    int begin, length;
  };

  __device__ Range clip(int begin, int end) const { return {begin, min(end, share.count) - begin}; }

  __device__ Range batchRange(int index) const {
    int end = int(tiling.sweeps) - (p.batches - 1 - index) * kBatch;
    return clip(max(end - kBatch, p.plan.sharedSlots), end);
  }

  template <class Stored> __device__ Stored *at(const void *tensor, int sweep) const {
    return static_cast<Stored *>(const_cast<void *>(tensor)) + share.element(sweep) / kSize;
  }

  /// Calls `body(slot)` with a constant slot, so that the batch stays in registers.
  template <class Body> __device__ __forceinline__ static void forEachSlot(Range range, Body body) {
#pragma unroll
    for (int slot = 0; slot < kBatch; ++slot) {
      if (slot >= range.length)
        break;
      body(slot);
    }
  }

  __device__ Reuse readOnce() const {
    return p.batches > 1 || (p.plan.experiment & 1) ? Reuse::Never : Reuse::Normal;
  }

  __device__ __forceinline__ void loadBatch(Range range, Reuse reuse) {
    const CacheHint hint(reuse);
    const Vector *from = at<Vector>(p.pointers.input, range.begin);
#pragma unroll
    for (int slot = 0; slot < kBatch; ++slot, from += tiling.stride)
      if (slot < range.length)
        hint.load(batch[slot], from);
  }

  __device__ __forceinline__ void loadForSums(int index) {
    int later = p.batches - 1 - index;
    Reuse kept = (p.plan.experiment & 2) ? Reuse::Soon : Reuse::Normal;
    loadBatch(batchRange(index), later > 0 && later <= p.plan.batchesInL2 ? kept : readOnce());
  }

  __device__ __forceinline__ void sum() {
    loadForSums(0);
    const int inShared = clip(0, p.plan.sharedSlots).length;
    const CacheHint hint(readOnce());
#pragma unroll 2
    for (int sweep = 0; sweep < inShared; ++sweep)
      hint.copyToShared(slots + sweep * tiling.threads, at<Vector>(p.pointers.input, sweep));
    // The scale and bias wait where the gains and offsets will be, and their latency is hidden.
    share.forEachLane([&](int lane) {
      int64_t channel = share.isChannel(lane) ? share.firstChannel + lane : 0;
      float pivot = share.findPivot(lane);
      float scale = loadValue({p.problem.scaleType}, p.pointers.scale, channel);
      share.offsets[lane] = loadValue({p.problem.biasType}, p.pointers.bias, channel);
      share.gains[lane] = scale;
      share.pivots[lane] = pivot;
    });
    __syncthreads();

    share.readPerPosition(share.pivots, pivots);
    Moments sums[kSize]{};
#pragma unroll 1
    for (int index = 0; index < p.batches; ++index) {
      forEachSlot(batchRange(index), [&](int slot) { Share::add(sums, batch[slot], pivots); });
      if (index + 1 < p.batches)
        loadForSums(index + 1);
      if (index > 0)
        continue;
      CacheHint::finishCopies();
#pragma unroll 2
      for (int sweep = 0; sweep < inShared; ++sweep)
        Share::add(sums, Vector(slots[sweep * tiling.threads]), pivots);
    }
    share.sumBlock(sums);
  }

  /// The whole unit's sums for each lane.
  __device__ __forceinline__ const Moments *sumTeam() const {
    if (p.plan.kind == Team::Block)
      return share.totals;
    if (p.plan.kind == Team::Grid) {
      Moments *board = static_cast<Moments *>(p.pointers.scratch) + unit * tiling.lanes * tiling.team;
      share.forEachLane([&](int lane) { board[lane * tiling.team + share.rank] = share.totals[lane]; });
      cg::this_grid().sync();
      share.sumPerLane(tiling.team, share.partials,
                       [&](int lane, int rank) { return __ldcg(board + lane * tiling.team + rank); });
      return share.partials;
    }
#if __CUDA_ARCH__ >= 900
    cg::cluster_group cluster = cg::this_cluster();
    cluster.sync();
    share.sumPerLane(tiling.team, share.partials, [&](int lane, int rank) {
      return *cluster.map_shared_rank(share.totals + lane, rank);
    });
    cluster.barrier_arrive();
#endif
    return share.partials;
  }

  __device__ __forceinline__ void computeAffines(const Moments *sums) const {
    share.forEachLane([&](int lane) {
      if (!share.isChannel(lane))
        return;
      Moments total{};
      const Moments *group = sums + share.groupStart(lane);
#pragma unroll 1
      for (int channel = 0; channel < int(p.problem.channelsPerGroup); ++channel)
        total += group[channel];
      ChannelAffine affine = channelAffine(p.problem, 0, total, share.gains[lane], share.offsets[lane]);
      share.gains[lane] = affine.gain;
      share.offsets[lane] = affine.offset;
    });
    __syncthreads();
  }

  template <int Epilogue> __device__ __forceinline__ void apply() {
    float gains[kSize], offsets[kSize];
    share.readPerPosition(share.gains, gains);
    share.readPerPosition(share.offsets, offsets);
    const Result keep = Result::mask(share.padding());
    const CacheHint hint((p.plan.experiment & 4) ? Reuse::Normal : readOnce());
    const float slope = negativeSlope(p.problem.activation);
    const float finalSlope = negativeSlope(p.problem.finalActivation);
    // A leaky relu commutes with a positive factor, so the output's scale can join the gain.
    const float perStep = Out == NORM_I8 ? 1 / p.problem.output.scale : 1;
    constexpr bool kScalesEarly = Epilogue == NORM_LEAKY_RELU;
#pragma unroll
    for (int position = 0; kScalesEarly && position < kSize; ++position) {
      gains[position] *= perStep;
      offsets[position] *= perStep;
    }

    Range range = batchRange(p.batches - 1);
#pragma unroll 1
    for (int index = p.batches - 1;; ) {
      Result *to = at<Result>(p.pointers.output, range.begin);
      const Result *addend = at<Result>(p.pointers.residual, range.begin);
      constexpr int kAhead = 4;
      Result residuals[kAhead];
      forEachSlot(range, [&](int slot) {
        if (Epilogue == kWithResidual && slot % kAhead == 0)
#pragma unroll
          for (int ahead = 0; ahead < kAhead; ++ahead, addend += tiling.stride)
            if (slot + ahead < range.length)
              hint.load(residuals[ahead], addend);
        float values[kSize];
#pragma unroll
        for (int position = 0; position < kSize; ++position) {
          float z = fmaf(batch[slot].number(position) - pivots[position], gains[position],
                         offsets[position]);
          if constexpr (Epilogue == kWithResidual)
            z = activate<NORM_LEAKY_RELU>(activate<NORM_LEAKY_RELU>(z, slope) +
                                              residuals[slot % kAhead].number(position),
                                          finalSlope);
          else
            z = activate<Epilogue>(z, slope);
          values[position] = kScalesEarly ? z : z * perStep;
        }
        hint.store(to, Result::round(p.problem.output, values) & keep);
        to += tiling.stride;
      });

      if (--index >= 0) {
        range = batchRange(index);
        loadBatch(range, Reuse::Never);
        continue;
      }
      int begin = (-1 - index) * kBatch;
      if (begin >= p.plan.sharedSlots)
        return;
      range = clip(begin, min(begin + kBatch, p.plan.sharedSlots));
#pragma unroll
      for (int slot = 0; slot < kBatch; ++slot)
        if (slot < range.length)
          batch[slot] = slots[(begin + slot) * tiling.threads];
    }
  }

  const ResidentParameters &p;
  const NormTiling &tiling;
  const int64_t unit;
  const Share share;
  Vector *const slots;
  Vector batch[kBatch];
  float pivots[kSize];
};

template <NormType In, NormType Out>
__global__ __launch_bounds__(ResidentPlan::kMaxThreads, 1) void residentKernel(
    const __grid_constant__ ResidentParameters p) {
  extern __shared__ __align__(16) char shared[];
  const int team = blockIdx.x / p.plan.tiling.team, rank = blockIdx.x % p.plan.tiling.team;
#pragma unroll 1
  for (int64_t first = 0; first < p.plan.tiling.units; first += p.plan.teams) {
    if (first > 0)
      __syncthreads();
    if (first + team < p.plan.tiling.units)
      ResidentUnit<In, Out>(p, first + team, rank, shared).run();
    else if (p.plan.kind == Team::Grid)
      cg::this_grid().sync();
  }
}

using ResidentKernel = void (*)(ResidentParameters);

ResidentKernel findKernel(NormType input, NormType output) {
  if (input == output)
    return withType(input, [](auto type) -> ResidentKernel {
      return residentKernel<decltype(type)::value, decltype(type)::value>;
    });
  if (input == NORM_F16 && output == NORM_I8)
    return residentKernel<NORM_F16, NORM_I8>;
  if (input == NORM_I8 && output == NORM_F16)
    return residentKernel<NORM_I8, NORM_F16>;
  return nullptr;
}

/// Allows all that the device has: plans share the kernel, so none may lower its limit.
void allowLargeSharedMemory(ResidentKernel kernel) {
  int device = 0, bytes = 0;
  check(cudaGetDevice(&device), "find the current device");
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "describe the device");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "give a kernel its shared memory");
}

} // namespace

bool ResidentPlan::supports(const InstanceNormProblem &problem) {
  NormType input = problem.input.type, output = problem.output.type;
  if (!findKernel(input, output))
    return false;
  if (problem.hasResidual)
    return input == output && input != NORM_I8 && isLeaky(problem.activation) &&
           isLeaky(problem.finalActivation);
  return problem.activation.kind <= NORM_SILU;
}

Kernel residentNorm(const InstanceNormProblem &problem, const ResidentPlan &plan) {
  const NormTiling &tiling = plan.tiling;
  ResidentKernel kernel = findKernel(problem.input.type, problem.output.type);
  allowLargeSharedMemory(kernel);
  LaunchShape shape{plan.teams * tiling.team, tiling.threads, size_t(plan.sharedBytes)};
  size_t scratchBytes = 0;
  if (plan.kind == Team::Cluster) {
    shape.attribute.id = cudaLaunchAttributeClusterDimension;
    shape.attribute.val.clusterDim = {unsigned(tiling.team), 1, 1};
  } else if (plan.kind == Team::Grid) {
    // Only a cooperative launch ensures that all blocks run at once, whatever other streams do.
    shape.attribute.id = cudaLaunchAttributeCooperative;
    shape.attribute.val.cooperative = 1;
    scratchBytes = tiling.units * tiling.lanes * tiling.team * sizeof(Moments);
  }
  auto batches = int(std::max<int64_t>(
      ceilDiv(tiling.sweeps - plan.sharedSlots, ResidentPlan::batchSize(problem.input.type)), 1));
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, shape, arguments.stream,
           ResidentParameters{problem, plan, NormPointers(problem, arguments), batches});
  };
  const char *kinds[]{"block", "cluster", "grid"};
  return {join("instance_norm_", kinds[int(plan.kind)], '(', tiling.width, ',', tiling.threads, ',',
               tiling.team, ')'),
          run, scratchBytes};
}

} // namespace normrt::cuda
