// A team of blocks sums each row, and reads it again from L2 to scale it. Rows go in waves that fit
// L2, and each wave is summed before the last is scaled, so that no block waits for its team.
#include "CUDA/CacheHints.cuh"
#include "CUDA/L2Normalize/Parts.cuh"

#include <cooperative_groups.h>

namespace normrt::cuda {
namespace {

constexpr int kMaxThreads = 512, kBlocksPerMultiprocessor = 2, kBatch = 6;

struct LongRowsParameters {
  L2Operands operands;
  L2Rows rows;
  Divisor slabSize, lanes;
  int team;
  int64_t teams;
  /// A sum for each block of each row's team.
  float *board;
};

__device__ float sumBlock(float value) {
  __shared__ float perWarp[kMaxThreads / kWarpSize];
  value = sumAcross(value, kWarpSize);
  __syncthreads();
  if (threadIdx.x % kWarpSize == 0)
    perWarp[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  const int warps = blockDim.x / kWarpSize;
  return sumAcross(perWarp[threadIdx.x & (warps - 1)], warps);
}

/// One thread's part of a row: every `stride`th aligned vector, and perhaps an element outside them.
template <NormType Type> class RowShare {
  static constexpr int kSize = vectorSize(Type);
  using Vector = Pack<Type, kSize>;

public:
  __device__ RowShare(const LongRowsParameters &p, int64_t row)
      : p(p), start(row * p.rows.length), stride(int64_t(p.team) * blockDim.x) {
    const int64_t thread = int64_t(blockIdx.x % p.team) * blockDim.x + threadIdx.x;
    const bool exists = row < p.rows.count;
    const int64_t head = -start & (kSize - 1), finish = start + p.rows.length;
    first = (start + head) / kSize + thread;
    end = exists ? finish / kSize : 0;
    edge = !exists || thread >= head + finish % kSize ? -1 : thread < head ? start + thread : end * kSize + thread - head;
  }

  __device__ __forceinline__ float sum() const {
    float total = edge >= 0 ? sumSquares(Pack<Type, 1>::load(p.operands.input, edge), edge) : 0;
    for (int64_t base = first; base < end; base += kBatch * stride) {
      Vector batch[kBatch];
      load(batch, base, Reuse::Normal);
      float part = 0;
#pragma unroll
      for (int slot = 0; slot < kBatch; ++slot)
        if (base + slot * stride < end)
          part += sumSquares(batch[slot], (base + slot * stride) * kSize);
      total += part;
    }
    return total;
  }

  /// `findFactor` is called by every thread, while the first loads are on their way.
  template <class FindFactor> __device__ __forceinline__ void scale(FindFactor findFactor) const {
    Vector batch[kBatch];
    load(batch, first, Reuse::Never);
    const float factor = findFactor();
    const CacheHint hint(Reuse::Never);
    for (int64_t base = first; base < end; load(batch, base += kBatch * stride, Reuse::Never))
#pragma unroll
      for (int slot = 0; slot < kBatch; ++slot)
        if (int64_t vector = base + slot * stride; vector < end)
          hint.store(static_cast<Vector *>(p.operands.output) + vector, scaled(batch[slot], vector * kSize, factor));
    if (edge >= 0)
      scaled(Pack<Type, 1>::load(p.operands.input, edge), edge, factor).store(p.operands.output, edge);
  }

private:
  __device__ __forceinline__ void load(Vector (&batch)[kBatch], int64_t base, Reuse reuse) const {
    const CacheHint hint(reuse);
#pragma unroll
    for (int slot = 0; slot < kBatch; ++slot)
      if (base + slot * stride < end)
        hint.load(batch[slot], static_cast<const Vector *>(p.operands.input) + base + slot * stride);
  }

  /// Calls `body(index, channel)` for `Size` neighbouring elements.
  template <int Size, class Body> __device__ __forceinline__ void forEachChannel(int64_t element, Body body) const {
    int64_t block = element - start, offset = p.slabSize.peel(block), pixel = offset;
    int64_t lane = p.lanes.peel(pixel), firstChannel = block * p.lanes.value;
    if (lane + Size <= p.lanes.value || (p.lanes.value == 1 && offset + Size <= p.slabSize.value)) {
      const int step = p.lanes.value == 1 ? 0 : 1;
#pragma unroll
      for (int index = 0; index < Size; ++index)
        body(index, firstChannel + lane + index * step);
      return;
    }
#pragma unroll
    for (int index = 0; index < Size; ++index) {
      body(index, firstChannel + lane);
      lane = lane + 1 == p.lanes.value ? 0 : lane + 1;
      if (++offset == p.slabSize.value) {
        offset = 0;
        firstChannel += p.lanes.value;
      }
    }
  }

  template <int Size> __device__ __forceinline__ float sumSquares(Pack<Type, Size> vector, int64_t element) const {
    if (p.rows.geometry.isPadded()) {
      uint32_t padding = 0;
      forEachChannel<Size>(element, [&](int index, int64_t channel) { padding |= p.operands.isChannel(channel) ? 0 : 1U << index; });
      vector = vector & Pack<Type, Size>::mask(padding);
    }
    float total = 0;
#pragma unroll
    for (int index = 0; index < Size; ++index)
      total = fmaf(vector.number(index), vector.number(index), total);
    return total;
  }

  template <int Size>
  __device__ __forceinline__ Pack<Type, Size> scaled(const Pack<Type, Size> &vector, int64_t element, float factor) const {
    float values[Size];
    forEachChannel<Size>(element, [&](int index, int64_t channel) {
      float value = vector.number(index) * factor * p.operands.weight(channel);
      values[index] = p.operands.isChannel(channel) ? value : 0;
    });
    return Pack<Type, Size>::round({}, values);
  }

  const LongRowsParameters &p;
  const int64_t start, stride;
  /// In vectors.
  int64_t first, end;
  /// Negative if the thread has none.
  int64_t edge;
};

template <NormType Type>
__global__ __launch_bounds__(kMaxThreads, kBlocksPerMultiprocessor) void blockPerRowKernel(
    const __grid_constant__ LongRowsParameters p) {
  const RowShare<Type> share(p, blockIdx.x);
  const float squares = share.sum();
  share.scale([&] { return p.operands.factor(sumBlock(squares)); });
}

template <NormType Type>
__global__ __launch_bounds__(kMaxThreads, kBlocksPerMultiprocessor) void teamPerRowKernel(
    const __grid_constant__ LongRowsParameters p) {
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  const int team = blockIdx.x / p.team, rank = blockIdx.x % p.team;
  cooperative_groups::grid_group::arrival_token token{};
#pragma unroll 1
  for (int64_t wave = 0; wave < p.rows.count + p.teams; wave += p.teams) {
    const int64_t row = wave + team, previous = row - p.teams;
    if (wave < p.rows.count) {
      const float squares = sumBlock(RowShare<Type>(p, row).sum());
      if (threadIdx.x == 0 && row < p.rows.count)
        p.board[row * p.team + rank] = squares;
    }
    if (wave == 0) {
      token = grid.barrier_arrive();
      continue;
    }
    RowShare<Type>(p, previous).scale([&] {
      grid.barrier_wait(std::move(token));
      if (wave < p.rows.count)
        token = grid.barrier_arrive();
      float squares = 0;
      for (int other = threadIdx.x % kWarpSize; other < p.team && previous < p.rows.count; other += kWarpSize)
        squares += __ldcg(p.board + previous * p.team + other);
      return p.operands.factor(sumAcross(squares, kWarpSize));
    });
  }
}

} // namespace

Kernel longRowsL2(const L2NormalizeProblem &problem, const L2Rows &rows, const DeviceLimits &limits) {
  const int64_t rowBytes = rows.length * elementBytes(problem.type), vectors = rowBytes / NORM_ALIGNMENT;
  const int64_t resident = int64_t{limits.multiprocessors} * kBlocksPerMultiprocessor;
  int64_t teams = clampIndex(limits.l2Bytes / 4 / rowBytes, 1, rows.count);
  teams = ceilDiv(rows.count, ceilDiv(rows.count, teams));
  const auto team = int(limits.launchesCooperatively ? std::min(resident / teams, vectors / kMaxThreads / 2) : 1);
  const bool isShared = team > 2;

  LaunchShape shape{rows.count, int(clampIndex(nextPowerOfTwo(vectors / kBatch), 64, kMaxThreads))};
  if (isShared) {
    shape = {teams * team, kMaxThreads};
    shape.attribute.id = cudaLaunchAttributeCooperative;
    shape.attribute.val.cooperative = 1;
  }
  auto *kernel = withFloatType(problem.type, [&](auto type) {
    return isShared ? teamPerRowKernel<decltype(type)::value> : blockPerRowKernel<decltype(type)::value>;
  });
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, shape, arguments.stream,
           LongRowsParameters{{problem, arguments}, rows, Divisor(rows.geometry.slabSize()), Divisor(rows.geometry.lanes),
                              isShared ? team : 1, teams, static_cast<float *>(arguments.scratch)});
  };
  return {isShared ? "l2_normalize_team_rows" : "l2_normalize_block_rows", run,
          isShared ? rows.count * team * sizeof(float) : 0};
}

} // namespace normrt::cuda
