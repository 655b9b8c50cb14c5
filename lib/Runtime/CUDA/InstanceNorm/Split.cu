// Instance norm as statistics followed by an apply step, with no block waiting for another.
#include "CUDA/InstanceNorm/UnitShare.cuh"

namespace normrt::cuda {
namespace {

constexpr int kVectorsInFlight = 4;

struct SplitParameters {
  InstanceNormProblem problem;
  NormTiling tiling;
  NormPointers pointers;

  /// [sample][channel]
  ChannelAffine *affines;

  /// [sample][channel][rank]
  __device__ Moments *sums() const { return static_cast<Moments *>(pointers.scratch); }
};

/// Calls `body(sweep, vector)` for each of the thread's vectors.
template <bool Backwards, class Share, class Body>
__device__ __forceinline__ void forEachVector(const Share &share, Body body) {
  auto sweep = [&](int index) { return Backwards ? share.count - 1 - index : index; };
#pragma unroll 1
  for (int first = 0; first < share.count; first += kVectorsInFlight) {
    typename Share::Vector vectors[kVectorsInFlight];
#pragma unroll
    for (int slot = 0; slot < kVectorsInFlight; ++slot)
      if (first + slot < share.count)
        vectors[slot] =
            Share::Vector::load(share.pointers.input, share.element(sweep(first + slot)));
#pragma unroll
    for (int slot = 0; slot < kVectorsInFlight; ++slot)
      if (first + slot < share.count)
        body(sweep(first + slot), vectors[slot]);
  }
}

template <NormType Type, int Size>
__global__ __launch_bounds__(kBlockSize) void sumKernel(const __grid_constant__ SplitParameters p) {
  extern __shared__ __align__(16) char shared[];
  using Share = UnitShare<Type, Size>;
  int unit = blockIdx.x;
  const int rank = p.tiling.team.peel(unit);
  const Share share(p.problem, p.tiling, p.pointers, unit, rank, shared);
  awaitEarlierKernels();
  share.sharePivots(share.loadExtras());

  float pivots[Size];
  share.readPerPosition(share.pivots(), pivots);
  Moments sums[Size]{};
  forEachVector<false>(share, [&](int, const auto &vector) { Share::add(sums, vector, pivots); });
  share.sumBlock(sums, [&](int lane, Moments total) { share.totals()[lane] = total; });
  __syncthreads();
  if (!share.hasChannel())
    return;
  p.sums()[share.sampleChannel() * p.tiling.team.value + rank] = share.totals()[share.thread];
  if (rank == 0)
    p.affines[share.sampleChannel()].pivot = share.pivots()[share.thread];
}

/// A warp for each group.
__global__
__launch_bounds__(kBlockSize) void affineKernel(const __grid_constant__ SplitParameters p) {
  const Geometry &geometry = p.problem.geometry;
  const int64_t size = p.problem.channelsPerGroup;
  const int64_t start = (int64_t(blockIdx.x) * kBlockSize + threadIdx.x) / kWarpSize * size;
  if (start >= geometry.batch * geometry.channels)
    return;
  const int64_t firstChannel = start % geometry.channels;

  letNextKernelStart();
  awaitEarlierKernels();
  Moments total{};
#pragma unroll 8
  for (int64_t part = threadIdx.x % kWarpSize; part < size * p.tiling.team.value; part += kWarpSize)
    total += p.sums()[start * p.tiling.team.value + part];
  total = sumAcross(total, kWarpSize);
  for (int64_t channel = threadIdx.x % kWarpSize; channel < size; channel += kWarpSize) {
    ChannelAffine &affine = p.affines[start + channel];
    affine =
        channelAffine(p.problem, p.tiling.share, affine.pivot, total,
                      loadValue({p.problem.scaleType}, p.pointers.scale, firstChannel + channel),
                      loadValue({p.problem.biasType}, p.pointers.bias, firstChannel + channel));
  }
}

/// Goes backwards, to start with what the sums left in L2.
template <NormType Type, int Size>
__global__ __launch_bounds__(kBlockSize,
                             3) void applyKernel(const __grid_constant__ SplitParameters p) {
  extern __shared__ __align__(16) char shared[];
  int unit = gridDim.x - 1 - blockIdx.x;
  const int rank = p.tiling.team.peel(unit);
  const UnitShare<Type, Size> share(p.problem, p.tiling, p.pointers, unit, rank, shared);
  awaitEarlierKernels();
  if (share.hasLane()) {
    ChannelAffine affine = share.hasChannel() ? p.affines[share.sampleChannel()] : ChannelAffine{};
    share.pivots()[share.thread] = affine.pivot;
    share.gains()[share.thread] = affine.gain;
    share.offsets()[share.thread] = affine.offset;
  }
  __syncthreads();

  float pivots[Size], gains[Size], offsets[Size];
  share.readPerPosition(share.pivots(), pivots);
  share.readPerPosition(share.gains(), gains);
  share.readPerPosition(share.offsets(), offsets);
  const uint32_t padding = share.padding();
  forEachVector<true>(share, [&](int sweep, const auto &vector) {
    float values[Size];
#pragma unroll
    for (int index = 0; index < Size; ++index)
      values[index] = fmaf(vector.number(index) - pivots[index], gains[index], offsets[index]);
    finishAndStore(p.problem, p.pointers, share.element(sweep), share.outputElement(sweep), values,
                   padding);
  });
  share.applyToEdge(share.loadEdge());
}

} // namespace

Kernel splitNorm(const InstanceNormProblem &problem, const NormTiling &tiling, NormPart part) {
  auto kernels = withType(problem.input.type, [&](auto type) {
    constexpr NormType kType = decltype(type)::value;
    return withConstant<vectorSize(kType), 1>(tiling.vectorSize, [](auto size) {
      constexpr int kSize = decltype(size)::value;
      return std::pair(&sumKernel<kType, kSize>, &applyKernel<kType, kSize>);
    });
  });
  const int64_t channels = problem.geometry.batch * problem.geometry.channels;
  const size_t sumBytes =
      part == NormPart::Apply ? 0 : channels * tiling.team.value * sizeof(Moments);
  const auto sweep = LaunchShape{int64_t{tiling.units} * tiling.team.value, tiling.threads,
                                 size_t(tiling.bookkeepingBytes)}
                         .early();
  auto run = [=](const KernelArguments &arguments) {
    void *affines = part == NormPart::Statistics ? arguments.outputs[0]
                    : part == NormPart::Apply ? const_cast<void *>(arguments.inputs[1])
                                              : static_cast<char *>(arguments.scratch) + sumBytes;
    SplitParameters parameters{problem, tiling, NormPointers(problem, arguments, part),
                               static_cast<ChannelAffine *>(affines)};
    if (part != NormPart::Apply) {
      launch(kernels.first, sweep, arguments.stream, parameters);
      launch(
          affineKernel,
          LaunchShape{ceilDiv(channels / problem.channelsPerGroup, kBlockSize / kWarpSize)}.early(),
          arguments.stream, parameters);
    }
    if (part != NormPart::Statistics)
      launch(kernels.second, sweep, arguments.stream, parameters);
  };
  const char *names[]{"instance_norm_split_x", "norm_statistics_x", "norm_apply_x"};
  return {join(names[int(part)], tiling.vectorSize), run,
          sumBytes + (part == NormPart::Whole ? channels * sizeof(ChannelAffine) : 0)};
}

} // namespace normrt::cuda
