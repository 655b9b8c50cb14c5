// Instance norm as statistics followed by an apply step, with no block waiting for another.
#include "CUDA/InstanceNorm/Parts.cuh"

namespace normrt::cuda {
namespace {

constexpr int kVectorsInFlight = 4;

struct SplitParameters {
  InstanceNormProblem problem;
  NormTiling tiling;
  NormPointers pointers;

  NORM_HOST_DEVICE int64_t allChannels() const {
    return problem.geometry.slabs() * problem.geometry.lanes;
  }
  /// [sample][padded channel][rank]
  __device__ Moments *sums() const { return static_cast<Moments *>(pointers.scratch); }
  /// [sample][padded channel]
  __device__ ChannelAffine *affines() const {
    return reinterpret_cast<ChannelAffine *>(sums() + allChannels() * tiling.team);
  }
};

/// Calls `body(element, vector)` for each of the thread's vectors.
template <bool Backwards, class Share, class Body>
__device__ __forceinline__ void forEachVector(const Share &share, Body body) {
  auto element = [&](int index) { return share.element(Backwards ? share.count - 1 - index : index); };
#pragma unroll 1
  for (int first = 0; first < share.count; first += kVectorsInFlight) {
    typename Share::Vector vectors[kVectorsInFlight];
#pragma unroll
    for (int slot = 0; slot < kVectorsInFlight; ++slot)
      if (first + slot < share.count)
        vectors[slot] = Share::Vector::load(share.pointers.input, element(first + slot));
#pragma unroll
    for (int slot = 0; slot < kVectorsInFlight; ++slot)
      if (first + slot < share.count)
        body(element(first + slot), vectors[slot]);
  }
}

template <NormType Type, int Size>
__global__ __launch_bounds__(kBlockSize) void sumKernel(const __grid_constant__ SplitParameters p) {
  extern __shared__ __align__(16) char shared[];
  using Share = UnitShare<Type, Size>;
  const int team = p.tiling.team;
  const Share share(p.problem, p.tiling, p.pointers, blockIdx.x / team, blockIdx.x % team, shared);
  share.forEachLane([&](int lane) { share.pivots[lane] = share.findPivot(lane); });
  __syncthreads();

  float pivots[Size];
  share.readPerPosition(share.pivots, pivots);
  Moments sums[Size]{};
  forEachVector<false>(share, [&](int64_t, const auto &vector) { Share::add(sums, vector, pivots); });
  share.sumBlock(sums);
  share.forEachLane([&](int lane) {
    if (!share.isChannel(lane))
      return;
    p.sums()[share.sampleChannel(lane) * team + share.rank] = share.totals[lane];
    if (share.rank == 0)
      p.affines()[share.sampleChannel(lane)].pivot = share.pivots[lane];
  });
}

/// A warp for each group.
__global__ __launch_bounds__(kBlockSize) void affineKernel(const __grid_constant__ SplitParameters p) {
  const Geometry &geometry = p.problem.geometry;
  const int64_t size = p.problem.channelsPerGroup;
  const int64_t start = (int64_t(blockIdx.x) * kBlockSize + threadIdx.x) / kWarpSize * size;
  if (start >= geometry.batch * geometry.channels)
    return;
  const int64_t firstChannel = start % geometry.channels;
  const int64_t first = start / geometry.channels * geometry.paddedChannels() + firstChannel;

  Moments total{};
  for (int64_t part = threadIdx.x % kWarpSize; part < size * p.tiling.team; part += kWarpSize)
    total += p.sums()[first * p.tiling.team + part];
  total = sumAcross(total, kWarpSize);
  for (int64_t channel = threadIdx.x % kWarpSize; channel < size; channel += kWarpSize) {
    ChannelAffine &affine = p.affines()[first + channel];
    affine = channelAffine(p.problem, p.pointers, firstChannel + channel, affine.pivot, total);
  }
}

/// Goes backwards, to start with what the sums left in L2.
template <NormType Type, int Size>
__global__ __launch_bounds__(kBlockSize) void applyKernel(const __grid_constant__ SplitParameters p) {
  extern __shared__ __align__(16) char shared[];
  const int team = p.tiling.team, block = gridDim.x - 1 - blockIdx.x;
  const UnitShare<Type, Size> share(p.problem, p.tiling, p.pointers, block / team, block % team, shared);
  share.forEachLane([&](int lane) {
    ChannelAffine affine =
        share.isChannel(lane) ? p.affines()[share.sampleChannel(lane)] : ChannelAffine{};
    share.pivots[lane] = affine.pivot;
    share.gains[lane] = affine.gain;
    share.offsets[lane] = affine.offset;
  });
  __syncthreads();

  float pivots[Size], gains[Size], offsets[Size];
  share.readPerPosition(share.pivots, pivots);
  share.readPerPosition(share.gains, gains);
  share.readPerPosition(share.offsets, offsets);
  const uint32_t padding = share.padding();
  forEachVector<true>(share, [&](int64_t element, const auto &vector) {
    float values[Size];
#pragma unroll
    for (int index = 0; index < Size; ++index)
      values[index] = fmaf(vector.number(index) - pivots[index], gains[index], offsets[index]);
    finishAndStore(p.problem, p.pointers, element, values, padding);
  });
  share.applyToEdges();
}

} // namespace

Kernel splitNorm(const InstanceNormProblem &problem, const NormTiling &tiling) {
  auto kernels = withType(problem.input.type, [&](auto type) {
    constexpr NormType kType = decltype(type)::value;
    return withConstant<vectorSize(kType), 1>(tiling.vectorSize, [](auto size) {
      constexpr int kSize = decltype(size)::value;
      return std::pair(&sumKernel<kType, kSize>, &applyKernel<kType, kSize>);
    });
  });
  const Geometry &geometry = problem.geometry;
  LaunchShape sweep{tiling.units * tiling.team, tiling.threads, size_t(tiling.bookkeepingBytes())};
  int64_t groups = geometry.batch * geometry.channels / problem.channelsPerGroup;
  auto run = [=](const KernelArguments &arguments) {
    SplitParameters parameters{problem, tiling, NormPointers(problem, arguments)};
    launch(kernels.first, sweep, arguments.stream, parameters);
    launch(affineKernel, {ceilDiv(groups, kBlockSize / kWarpSize)}, arguments.stream, parameters);
    launch(kernels.second, sweep, arguments.stream, parameters);
  };
  return {join("instance_norm_split_x", tiling.vectorSize), run,
          geometry.slabs() * geometry.lanes * (tiling.team * sizeof(Moments) + sizeof(ChannelAffine))};
}

} // namespace normrt::cuda
