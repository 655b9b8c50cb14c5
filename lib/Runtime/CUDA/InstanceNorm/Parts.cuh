// The steps that the instance norm kernels share.
#pragma once

#include "CUDA/Activation.cuh"
#include "CUDA/InstanceNorm/Kernels.h"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {

struct NormPointers {
  NormPointers(const InstanceNormProblem &problem, const KernelArguments &arguments)
      : input(arguments.inputs[0]), scale(arguments.inputs[1]), bias(arguments.inputs[2]),
        residual(problem.hasResidual ? arguments.inputs[3] : nullptr), output(arguments.outputs[0]),
        scratch(arguments.scratch) {}

  const void *input, *scale, *bias, *residual;
  void *output, *scratch;
};

/// A sum of distances from the pivot, and of their squares.
using Moments = float2;

__device__ __forceinline__ void operator+=(Moments &total, Moments part) {
  total.x += part.x;
  total.y += part.y;
}

__device__ __forceinline__ void accumulate(Moments &total, float distance) {
  total.x += distance;
  total.y = fmaf(distance, distance, total.y);
}

/// The sum over each aligned group of `threads` of a warp, in all of them.
__device__ __forceinline__ Moments sumAcross(Moments moments, int threads) {
  for (int distance = threads / 2; distance > 0; distance /= 2)
    moments += {__shfl_xor_sync(~0U, moments.x, distance), __shfl_xor_sync(~0U, moments.y, distance)};
  return moments;
}

__device__ __forceinline__ ChannelAffine channelAffine(const InstanceNormProblem &problem,
                                                       float pivot, Moments total, float scale,
                                                       float bias) {
  float share = 1 / float(problem.channelsPerGroup * problem.geometry.plane);
  return normAffine(pivot, total.x * share, total.y * share, problem.input.scale, problem.epsilon,
                    scale, bias);
}

__device__ __forceinline__ ChannelAffine channelAffine(const InstanceNormProblem &problem,
                                                       const NormPointers &pointers, int64_t channel,
                                                       float pivot, Moments total) {
  return channelAffine(problem, pivot, total, loadValue({problem.scaleType}, pointers.scale, channel),
                       loadValue({problem.biasType}, pointers.bias, channel));
}

/// Everything after the norm itself, for any activations and any output type.
template <int Size>
__device__ __forceinline__ void finishAndStore(const InstanceNormProblem &problem,
                                               const NormPointers &pointers, int64_t element,
                                               float (&values)[Size], uint32_t padding) {
  activate(problem.activation, values);
  if (problem.hasResidual) {
    float residual[Size];
    loadValues(problem.output, pointers.residual, element, residual);
#pragma unroll
    for (int index = 0; index < Size; ++index)
      values[index] += residual[index];
    activate(problem.finalActivation, values);
  }
  storeValues(problem.output, pointers.output, element, values, padding);
}

/// One thread's share of one unit, and the block's shared memory for that unit.
template <NormType Type, int Size> class UnitShare {
public:
  using Vector = Pack<Type, Size>;

  __device__ UnitShare(const InstanceNormProblem &problem, const NormTiling &tiling,
                       const NormPointers &pointers, int64_t unit, int rank, void *shared)
      : problem(problem), tiling(tiling), pointers(pointers), rank(rank),
        totals(static_cast<Moments *>(shared)), partials(totals + tiling.lanes),
        pivots(reinterpret_cast<float *>(partials + NormTiling::skewed(tiling.partialCount()) + 1)),
        gains(pivots + tiling.lanes), offsets(gains + tiling.lanes) {
    const Geometry &geometry = problem.geometry;
    int64_t firstLane = tiling.bands.peel(unit) * tiling.lanes;
    slabBegin = unit * geometry.slabSize();
    firstChannel = tiling.blocks.peel(unit) * geometry.lanes + firstLane;
    sample = unit;

    int64_t firstVector = ceilDiv(slabBegin + firstLane, Size);
    int64_t endVector = (slabBegin + geometry.slabSize()) / Size;
    phase = tiling.flat ? int(firstVector * Size - slabBegin) : 0;
    int row = threadIdx.x / tiling.width;
    first = firstVector + (int64_t(rank) * tiling.rowsPerBlock + row) * tiling.pitch + column();
    bool hasColumn = row < tiling.rowsPerBlock &&
                     (tiling.flat || firstLane + column() * Size < geometry.lanes);
    int64_t beyond = first + tiling.fewestSweeps * tiling.stride;
    count = hasColumn ? int(tiling.fewestSweeps) + (beyond < endVector ? 1 : 0) +
                            (beyond + tiling.stride < endVector ? 1 : 0)
                      : 0;
  }

  /// The first element of the thread's vector number `sweep`.
  __device__ int64_t element(int sweep) const { return (first + sweep * tiling.stride) * Size; }

  __device__ bool isChannel(int lane) const {
    return firstChannel + lane < problem.geometry.channels;
  }

  /// The lane's index among the padded channels of all samples.
  __device__ int64_t sampleChannel(int lane) const {
    return sample * problem.geometry.paddedChannels() + firstChannel + lane;
  }

  template <class Body> __device__ __forceinline__ void forEachLane(Body body) const {
#pragma unroll 1
    for (int lane = threadIdx.x; lane < tiling.lanes; lane += tiling.threads)
      body(lane);
  }

  /// Calls `body(position, lane)` for each position of the thread's vectors.
  template <class Body> __device__ __forceinline__ void forEachPosition(Body body) const {
    int lane = tiling.flat ? (phase + column() * Size) % tiling.lanes : column() * Size;
#pragma unroll
    for (int position = 0; position < Size; ++position) {
      body(position, lane);
      lane = lane + 1 == tiling.lanes ? 0 : lane + 1;
    }
  }

  __device__ uint32_t padding() const {
    uint32_t bits = 0;
    if (problem.geometry.isPadded())
      forEachPosition([&](int position, int lane) { bits |= isChannel(lane) ? 0 : 1U << position; });
    return bits;
  }

  /// The first lane of the lane's group. It may lie outside the unit.
  __device__ int groupStart(int lane) const {
    return problem.channelsPerGroup == 1
               ? lane
               : lane - int((firstChannel + lane) % problem.channelsPerGroup);
  }

  __device__ float findPivot(int lane) const {
    const Geometry &geometry = problem.geometry;
    if (!isChannel(lane))
      return 0;
    if (problem.channelsPerGroup == 1) {
      int64_t start = slabBegin + (geometry.blocks == 1 ? firstChannel : firstChannel & (geometry.lanes - 1));
      return choosePivot(1, geometry.plane, [&](int64_t, int64_t pixel) {
        return numberAt(start + pixel * geometry.lanes + lane);
      });
    }
    int64_t start = firstChannel + groupStart(lane);
    return choosePivot(problem.channelsPerGroup, geometry.plane, [&](int64_t channel, int64_t pixel) {
      return numberAt(geometry.offset(sample, start + channel, pixel));
    });
  }

  __device__ __forceinline__ void readPerPosition(const float *perLane, float (&values)[Size]) const {
    forEachPosition([&](int position, int lane) { values[position] = perLane[lane]; });
  }

  __device__ __forceinline__ static void add(Moments (&sums)[Size], const Vector &vector,
                                             const float (&pivot)[Size]) {
#pragma unroll
    for (int position = 0; position < Size; ++position)
      accumulate(sums[position], vector.number(position) - pivot[position]);
  }

  /// Leaves the block's sums for each lane in `totals`.
  __device__ __forceinline__ void sumBlock(Moments (&sums)[Size]) const {
    const int width = tiling.width, inWarp = threadIdx.x % kWarpSize;
#pragma unroll 1
    for (int distance = width; distance < kWarpSize; distance *= 2)
#pragma unroll
      for (Moments &sum : sums) {
        Moments other{__shfl_down_sync(~0U, sum.x, distance), __shfl_down_sync(~0U, sum.y, distance)};
        if (inWarp + distance < kWarpSize)
          sum += other;
      }
    int row = threadIdx.x / max(width, kWarpSize);
    if (inWarp < width && row < tiling.partialRows())
#pragma unroll
      for (int position = 0; position < Size; ++position)
        partials[NormTiling::skewed((row * width + column()) * Size + position)] = sums[position];
    __syncthreads();

    const int lanes = tiling.lanes, shift = lanes - phase % lanes;
    sumPerLane(tiling.partialCount() / lanes, totals, [&](int lane, int part) {
      int start = lane + shift - (lane + shift >= lanes ? lanes : 0);
      return partials[NormTiling::skewed(start + part * lanes)];
    });
    if (!tiling.flat || rank != 0)
      return;
    forEachLane([&](int lane) {
      for (int index = 0; index < edgeCount(); ++index)
        if (edge(index) % lanes == lane)
          accumulate(totals[lane], numberAt(slabBegin + edge(index)) - pivots[lane]);
    });
    __syncthreads();
  }

  /// results[lane] = the sum of read(lane, part) over all parts, in a fixed order.
  template <class Read>
  __device__ __forceinline__ void sumPerLane(int parts, Moments *results, Read read) const {
    int helperBits = 0;
    while (helperBits < 5 && tiling.lanes << (helperBits + 1) <= tiling.threads &&
           2 << helperBits < parts)
      ++helperBits;
    const int helpers = 1 << helperBits, helper = threadIdx.x & (helpers - 1);
#pragma unroll 1
    for (int base = 0; base < tiling.lanes; base += tiling.threads >> helperBits) {
      int lane = base + (threadIdx.x >> helperBits);
      Moments total{};
#pragma unroll 1
      for (int part = helper; lane < tiling.lanes && part < parts; part += 4 * helpers) {
        Moments next[4]{};
#pragma unroll
        for (int ahead = 0; ahead < 4; ++ahead)
          if (part + ahead * helpers < parts)
            next[ahead] = read(lane, part + ahead * helpers);
#pragma unroll
        for (Moments moments : next)
          total += moments;
      }
      total = sumAcross(total, helpers);
      if (helper == 0 && lane < tiling.lanes)
        results[lane] = total;
    }
    __syncthreads();
  }

  /// Normalises the elements that lie outside the vectors.
  __device__ __forceinline__ void applyToEdges() const {
    if (!tiling.flat || rank != 0 || int(threadIdx.x) >= edgeCount())
      return;
    int64_t element = slabBegin + edge(threadIdx.x);
    int lane = int(edge(threadIdx.x) % tiling.lanes);
    float value[1]{(numberAt(element) - pivots[lane]) * gains[lane] + offsets[lane]};
    finishAndStore(problem, pointers, element, value, isChannel(lane) ? 0 : 1);
  }

  const InstanceNormProblem &problem;
  const NormTiling &tiling;
  const NormPointers &pointers;
  const int rank;
  Moments *const totals, *const partials;
  float *const pivots, *const gains, *const offsets;
  int64_t firstChannel;
  /// How many vectors the thread has.
  int count;

private:
  __device__ int column() const { return threadIdx.x % tiling.width; }

  __device__ float numberAt(int64_t element) const {
    return Pack<Type, 1>::load(pointers.input, element).number(0);
  }

  __device__ int headCount() const { return int(clampIndex(problem.geometry.slabSize(), 0, phase)); }
  __device__ int edgeCount() const {
    return headCount() + int((problem.geometry.slabSize() - headCount()) % Size);
  }
  /// The offset in the slab of an element before the first vector or after the last.
  __device__ int64_t edge(int index) const {
    return index < headCount() ? index : problem.geometry.slabSize() - edgeCount() + index;
  }

  int64_t sample, slabBegin, first;
  /// The number of elements before the slab's first vector.
  int phase;
};

} // namespace normrt::cuda
