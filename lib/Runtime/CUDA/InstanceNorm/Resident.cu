// Instance norm in one launch. Reading the input twice costs half as much again as a copy, so each
// thread keeps its first vectors in shared memory and its last batch in registers while its team
// agrees on the statistics. What lies between is read again, the most recent first, from L2.
#include "CUDA/CacheHints.cuh"
#include "CUDA/InstanceNorm/TeamSums.cuh"

namespace normrt::cuda {
namespace {

struct ResidentParameters {
  ResidentPlan plan;
  NormPointers pointers;
  int inboxParts, epilogue;
  /// One over the output's scale.
  float perStep;
  InstanceNormProblem problem;
};

/// An epilogue beside the activations' own kinds: leaky relu, residual, leaky relu.
constexpr int kWithResidual = -1;

/// A thread's vector number `sweep` passes through register slot sweep % kBatch. A slot is filled
/// again as soon as its group is used, so that loads are always in flight.
template <NormType In, NormType Out> class ResidentUnit {
  static constexpr int kSize = vectorSize(In), kBatch = ResidentPlan::batchSize(In), kGroup = 4;
  using Share = UnitShare<In, kSize>;
  using Vector = Pack<In, kSize>;
  using Result = Pack<Out, kSize>;

public:
  __device__ ResidentUnit(const ResidentParameters &p, int unit, int rank, char *shared)
      : p(p), tiling(p.plan.tiling), unit(unit), rank(rank),
        share(p.problem, tiling, p.pointers, unit, rank, shared), shared(shared) {}

  __device__ __forceinline__ void run() {
    // These come first, or they would queue behind the whole batch.
    const typename Share::Extras extras = share.loadExtras();
    Parameter scale, bias;
    if (share.hasChannel()) {
      scale = {p.problem.scaleType, p.pointers.scale, share.channel()};
      bias = {p.problem.biasType, p.pointers.bias, share.channel()};
    }
    loadFirstBatch();
    if (p.plan.kind == Team::Cluster)
      openInbox({tiling, shared}, tiling);
    share.sharePivots(extras);

    Moments sums[kSize]{};
    sum(sums);
    sumTeam(sums);
    shareAffines(scale.value(p.problem.scaleType), bias.value(p.problem.biasType));
    share.applyToEdge(extras.edge);
    constexpr int kResidualIfSupported = In == Out && In != NORM_I8 ? kWithResidual : NORM_SILU;
    withConstant<NORM_LEAKY_RELU, NORM_HARDSWISH, NORM_SILU, kResidualIfSupported>(
        p.epilogue, [&](auto kind) { apply<decltype(kind)::value>(); });
  }

private:
  template <class Stored> __device__ Stored *at(const void *tensor, int sweep) const {
    return static_cast<Stored *>(const_cast<void *>(tensor)) + share.first + sweep * tiling.stride;
  }

  __device__ Vector &sharedSlot(int sweep) const {
    return reinterpret_cast<Vector *>(shared + p.plan.slotsOffset)[sweep * tiling.threads + share.thread];
  }

  /// For a group that starts at this sweep.
  __device__ Reuse reuse(int sweep) const {
    const int beforeLastBatch = tiling.sweeps - kBatch - sweep;
    const bool staysInL2 =
        sweep >= p.plan.sharedSlots && beforeLastBatch > 0 && beforeLastBatch <= p.plan.slotsInL2;
    return !staysInL2 ? Reuse::Never : (p.plan.experiment & 2) ? Reuse::Soon : Reuse::Normal;
  }

  __device__ __forceinline__ void loadGroup(int group, int sweep, const CacheHint &hint) {
    const Vector *from = at<Vector>(p.pointers.input, sweep);
#pragma unroll
    for (int slot = 0; slot < kGroup; ++slot, from += tiling.stride)
      if (sweep + slot < share.count)
        hint.load(batch[group + slot], from);
  }

  __device__ __forceinline__ void loadFirstBatch() {
    const CacheHint hint(Reuse::Never);
#pragma unroll
    for (int group = 0; group < kBatch; group += kGroup) {
      if (group >= tiling.sweeps)
        break;
      loadGroup(group, group, hint);
    }
  }

  __device__ __forceinline__ void sum(Moments (&sums)[kSize]) {
    float pivots[kSize];
    share.readPerPosition(share.pivots(), pivots);
#pragma unroll 1
    for (int base = 0;; base += kBatch) {
#pragma unroll
      for (int group = 0; group < kBatch; group += kGroup) {
        const int sweep = base + group;
        if (sweep >= tiling.sweeps)
          return;
#pragma unroll
        for (int slot = 0; slot < kGroup; ++slot)
          if (sweep + slot < share.count)
            Share::add(sums, batch[group + slot], pivots);
        if (sweep + kBatch >= tiling.sweeps)
          continue;
#pragma unroll
        for (int slot = 0; slot < kGroup; ++slot)
          if (sweep + slot < p.plan.sharedSlots)
            sharedSlot(sweep + slot) = batch[group + slot];
        loadGroup(group, sweep + kBatch, CacheHint(reuse(sweep + kBatch)));
      }
    }
  }

  __device__ __forceinline__ void sumTeam(Moments (&sums)[kSize]) const {
    if (p.plan.kind == Team::Block) {
      share.sumBlock(sums, [&](int lane, Moments total) { share.totals()[lane] = total; });
    } else if (p.plan.kind == Team::Cluster) {
      sumCluster(share, sums, {tiling, shared}, rank);
    } else {
      auto *boards = static_cast<Moments *>(p.pointers.scratch);
      sumGrid(share, sums, {tiling, shared}, p.inboxParts,
              boards + int64_t{unit} * (tiling.team.value * share.lanes), rank);
    }
    __syncthreads();
  }

  __device__ __forceinline__ void shareAffines(float scale, float bias) const {
    if (share.hasLane()) {
      Moments total{};
      const Moments *group = share.totals() + share.firstOfGroup() - share.firstChannel;
      const int size = share.hasChannel() ? tiling.channelsPerGroup.value : 0;
#pragma unroll 1
      for (int channel = 0; channel < size; ++channel)
        total += group[channel];
      const ChannelAffine affine = channelAffine(p.problem, tiling.share, 0, total, scale, bias);
      share.gains()[share.thread] = affine.gain;
      share.offsets()[share.thread] = affine.offset;
    }
    __syncthreads();
  }

  /// Puts the vectors that came a batch earlier in the slots of those that are done.
  __device__ __forceinline__ void refill(int group, int sweep, const CacheHint &hint) {
    const Vector *from = at<Vector>(p.pointers.input, sweep);
#pragma unroll
    for (int slot = 0; slot < kGroup; ++slot, from += tiling.stride) {
      const bool isDone = sweep + slot + kBatch < share.count;
      if (isDone && sweep + slot < p.plan.sharedSlots)
        batch[group + slot] = sharedSlot(sweep + slot);
      if (isDone && sweep + slot >= p.plan.sharedSlots)
        hint.load(batch[group + slot], from);
    }
  }

  template <int Epilogue> __device__ __forceinline__ void apply() {
    float pivots[kSize], gains[kSize], offsets[kSize];
    share.readPerPosition(share.pivots(), pivots);
    share.readPerPosition(share.gains(), gains);
    share.readPerPosition(share.offsets(), offsets);
    const uint32_t padding = share.padding();
    const CacheHint once(Reuse::Never);
    const CacheHint written((p.plan.experiment & 1) ? Reuse::Normal : Reuse::Never);
    const float slope = negativeSlope(p.problem.activation);
    const float finalSlope = negativeSlope(p.problem.finalActivation);
    // A leaky relu commutes with a positive factor, so the output's scale can join the gain.
    const float perStep = Out == NORM_I8 ? p.perStep : 1;
    constexpr bool kScalesEarly = Epilogue == NORM_LEAKY_RELU;
#pragma unroll
    for (int position = 0; kScalesEarly && position < kSize; ++position) {
      gains[position] *= perStep;
      offsets[position] *= perStep;
    }
    const Result keep = padding == 0 ? Result::mask(0) : Result::mask(padding);

#pragma unroll 1
    for (int base = (tiling.sweeps - 1) / kBatch * kBatch; base >= 0; base -= kBatch) {
#pragma unroll
      for (int group = kBatch - kGroup; group >= 0; group -= kGroup) {
        const int sweep = base + group;
        if (sweep >= tiling.sweeps)
          continue;
        Result residuals[kGroup];
#pragma unroll
        for (int slot = 0; Epilogue == kWithResidual && slot < kGroup; ++slot)
          if (sweep + slot < share.count)
            once.load(residuals[slot], at<Result>(p.pointers.residual, sweep + slot));
        Result *to = at<Result>(p.pointers.output, sweep);
#pragma unroll
        for (int slot = 0; slot < kGroup; ++slot, to += tiling.stride) {
          if (sweep + slot >= share.count)
            break;
          float values[kSize];
#pragma unroll
          for (int position = 0; position < kSize; ++position) {
            float z = fmaf(batch[group + slot].number(position) - pivots[position], gains[position],
                           offsets[position]);
            if constexpr (Epilogue == kWithResidual)
              z = activate<NORM_LEAKY_RELU>(
                  activate<NORM_LEAKY_RELU>(z, slope) + residuals[slot].number(position), finalSlope);
            else
              z = activate<Epilogue>(z, slope);
            values[position] = kScalesEarly ? z : z * perStep;
          }
          written.store(to, Result::round(p.problem.output, values) & keep);
        }
        if (base > 0)
          refill(group, sweep - kBatch, once);
      }
    }
  }

  const ResidentParameters &p;
  const NormTiling &tiling;
  const int unit, rank;
  const Share share;
  char *const shared;
  Vector batch[kBatch];
};

template <NormType In, NormType Out>
__global__ __launch_bounds__(ResidentPlan::kMaxThreads, 1) void residentKernel(
    const __grid_constant__ ResidentParameters p) {
  extern __shared__ __align__(16) char shared[];
  const NormTiling &tiling = p.plan.tiling;
  int team = blockIdx.x;
  const int rank = tiling.team.peel(team);
#pragma unroll 1
  for (int left = tiling.units;; __syncthreads()) {
    if (team < left)
      ResidentUnit<In, Out>(p, tiling.units - left + team, rank, shared).run();
    else
      cooperative_groups::this_grid().sync();
    if ((left -= p.plan.teams) <= 0)
      return;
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
  const int team = tiling.team.value;
  LaunchShape shape{int64_t{plan.teams} * team, tiling.threads, size_t(plan.sharedBytes)};
  size_t scratchBytes = 0;
  if (plan.kind == Team::Cluster) {
    shape.attribute.id = cudaLaunchAttributeClusterDimension;
    shape.attribute.val.clusterDim = {unsigned(team), 1, 1};
  } else if (plan.kind == Team::Grid) {
    // Only a cooperative launch ensures that all blocks run at once, whatever other streams do.
    shape.attribute.id = cudaLaunchAttributeCooperative;
    shape.attribute.val.cooperative = 1;
    scratchBytes = sizeof(Moments) * tiling.units * tiling.lanes.value * team;
  }
  const int epilogue = problem.hasResidual           ? kWithResidual
                       : isLeaky(problem.activation) ? NORM_LEAKY_RELU
                                                     : problem.activation.kind;
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, shape, arguments.stream,
           ResidentParameters{plan, NormPointers(problem, arguments),
                              ResidentPlan::inboxParts(plan.tiling, plan.kind), epilogue,
                              1 / problem.output.scale, problem});
  };
  const char *kinds[]{"block", "cluster", "grid"};
  return {join("instance_norm_", kinds[int(plan.kind)], '(', tiling.width.value, ',', tiling.threads,
               ',', team, ')'),
          run, scratchBytes};
}

} // namespace normrt::cuda
