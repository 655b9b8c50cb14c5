// A small tensor's time is the length of one warp's path through this file, so the host works out
// all that it can, and nothing here waits for memory more than once.
#pragma once

#include "CUDA/InstanceNorm/Parts.cuh"

namespace normrt::cuda {

/// Keeps the compiler from working out, and spilling, all that a loop over units might need.
__device__ __forceinline__ int opaqueThreadIndex() {
  int thread = threadIdx.x;
  asm volatile("" : "+r"(thread));
  return thread;
}

/// One thread's share of one unit, and the block's shared memory for that unit. Besides its column
/// of vectors, a thread may look after the lane and the edge element with its own number.
template <NormType Type, int Size> class UnitShare {
public:
  using Vector = Pack<Type, Size>;
  using Element = Pack<Type, 1>;

  __device__ UnitShare(const InstanceNormProblem &problem, const NormTiling &tiling,
                       const NormPointers &pointers, int unit, int rank, char *shared)
      : problem(problem), tiling(tiling), pointers(pointers), lanes(tiling.lanes.value),
        thread(opaqueThreadIndex()), shared(shared) {
    const int firstLane = tiling.bands.peel(unit) * lanes;
    slabBegin = unit * tiling.slabSize;
    firstChannel = tiling.blocks.peel(unit) * int(problem.geometry.lanes) + firstLane;
    sample = unit;

    const int64_t firstVector = uint64_t(slabBegin + firstLane + Size - 1) / Size;
    const int64_t endVector = uint64_t(slabBegin + tiling.slabSize) / Size;
    row = thread;
    column = tiling.width.peel(row);
    first = firstVector + (rank * tiling.rowsPerBlock + row) * tiling.pitch + column;
    firstOutput = problem.outputPitch == 0
                      ? first * Size
                      : (sample * problem.geometry.plane + rank * tiling.rowsPerBlock + row) *
                                problem.outputPitch +
                            firstLane + column * Size;
    const bool hasColumn = row < tiling.rowsPerBlock &&
                           (tiling.flat || firstLane + column * Size < int(problem.geometry.lanes));
    const int64_t beyond = first + tiling.fewestSweeps * tiling.stride;
    count = hasColumn ? tiling.fewestSweeps + (beyond < endVector ? 1 : 0) +
                            (beyond + tiling.stride < endVector ? 1 : 0)
                      : 0;
    phase = tiling.flat ? -int(slabBegin) & (Size - 1) : 0;
    hasEdges = tiling.flat && rank == 0 && headCount() + tailCount() > 0;
  }

  __device__ Moments *totals() const { return edges() + NormTiling::kMaxEdges; }
  __device__ float *pivots() const { return reinterpret_cast<float *>(totals() + lanePitch()); }
  __device__ float *gains() const { return pivots() + lanePitch(); }
  __device__ float *offsets() const { return gains() + lanePitch(); }

  /// The first element of the thread's vector number `sweep`.
  __device__ int64_t element(int sweep) const { return (first + sweep * tiling.stride) * Size; }
  __device__ int64_t outputElement(int sweep) const {
    return firstOutput + sweep * tiling.outputStride;
  }

  __device__ bool hasLane() const { return thread < lanes; }
  __device__ bool isChannel(int lane) const {
    return firstChannel + lane < int(problem.geometry.channels);
  }
  __device__ bool hasChannel() const { return hasLane() && isChannel(thread); }
  __device__ int channel() const { return firstChannel + thread; }
  /// Its index among the channels of all samples.
  __device__ int64_t sampleChannel() const {
    return sample * problem.geometry.channels + channel();
  }
  __device__ int firstOfGroup() const {
    return channel() - tiling.channelsPerGroup.remainder(channel());
  }

  /// What the thread reads besides its vectors.
  struct Extras {
    Element samples[kPivotSamples], edge;
  };

  __device__ __forceinline__ Extras loadExtras() const {
    Extras extras{};
    if (hasChannel()) {
#pragma unroll
      for (int index = 0; index < kPivotSamples; ++index) {
        const int sampled = firstOfGroup() + pivotChannel(index, tiling.channelsPerGroup.value);
        const int block = sampled >> tiling.blockBits;
        extras.samples[index] =
            Element::load(pointers.input, (sample * tiling.blocks.value + block) * tiling.slabSize +
                                              tiling.pivotPixels[index] +
                                              (sampled - (block << tiling.blockBits)));
      }
    }
    extras.edge = loadEdge();
    return extras;
  }

  __device__ __forceinline__ void sharePivots(const Extras &extras) const {
    const Element *samples = extras.samples;
    if (hasLane())
      pivots()[thread] = median(samples[0].number(0), samples[1].number(0), samples[2].number(0));
    if (hasEdge())
      edges()[thread] = {extras.edge.number(0), __int_as_float(edgeLane())};
    __syncthreads();
  }

  __device__ __forceinline__ void readPerPosition(const float *perLane,
                                                  float (&values)[Size]) const {
    if (tiling.flat)
      return forEachPosition([&](int position, int lane) { values[position] = perLane[lane]; });
    const auto aligned = Pack<NORM_F32, Size>::load(perLane, column * Size);
#pragma unroll
    for (int position = 0; position < Size; ++position)
      values[position] = aligned.number(position);
  }

  __device__ uint32_t padding() const {
    uint32_t bits = 0;
    if (tiling.isPadded)
      forEachPosition(
          [&](int position, int lane) { bits |= isChannel(lane) ? 0 : 1U << position; });
    return bits;
  }

  __device__ __forceinline__ static void add(Moments (&sums)[Size], const Vector &vector,
                                             const float (&pivot)[Size]) {
#pragma unroll
    for (int position = 0; position < Size; ++position)
      accumulate(sums[position], vector.number(position) - pivot[position]);
  }

  /// Calls `take(lane, total)` in one thread for each lane, with the sums of the whole block.
  template <class Take>
  __device__ __forceinline__ void sumBlock(Moments (&sums)[Size], Take take) const {
    const int inWarp = thread % kWarpSize;
#pragma unroll 1
    for (int distance = tiling.span; distance < kWarpSize; distance *= 2) {
      // Given a condition, the compiler puts the shuffles on both sides of a branch, where they
      // take microseconds.
      const float weight = inWarp + distance < kWarpSize ? 1 : 0;
#pragma unroll
      for (Moments &sum : sums)
        sum = {fmaf(__shfl_down_sync(~0U, sum.x, distance), weight, sum.x),
               fmaf(__shfl_down_sync(~0U, sum.y, distance), weight, sum.y)};
    }
    auto *partials = reinterpret_cast<Moments *>(shared + tiling.partialsOffset());
    const bool isShuffled = tiling.span < kWarpSize;
    const int slot = isShuffled ? thread / kWarpSize * tiling.span + inWarp -
                                      tiling.width.remainder(inWarp) + column
                                : thread;
    if (isShuffled ? inWarp < tiling.span : row < tiling.rowsPerBlock) {
#pragma unroll
      for (int position = 0; position < Size; ++position)
        partials[NormTiling::skewed(slot * Size) + position] = sums[position];
    }
    __syncthreads();

    const int shift = tiling.flat ? tiling.lanes.remainder(phase) : 0;
    sumPerLane(
        tiling.partsPerLane,
        [&](int lane, int part) {
          return partials[NormTiling::skewed(lane - shift +
                                             (lane < shift ? part + 1 : part) * lanes)];
        },
        [&](int lane, Moments total) { take(lane, withEdges(lane, total)); });
  }

  /// Calls `take(lane, total)` in one thread for each lane, with the sum of read(lane, part) over
  /// all parts, in a fixed order.
  template <class Read, class Take>
  __device__ __forceinline__ void sumPerLane(int parts, Read read, Take take) const {
    const int helpers = 1 << tiling.helperBits, helper = thread & (helpers - 1);
    const int lane = thread >> tiling.helperBits, end = lane < lanes ? parts : 0;
    Moments total{};
#pragma unroll 1
    for (int part = helper; part < end; part += 4 * helpers) {
      Moments next[4]{};
#pragma unroll
      for (int ahead = 0; ahead < 4; ++ahead)
        if (part + ahead * helpers < end)
          next[ahead] = read(lane, part + ahead * helpers);
#pragma unroll
      for (Moments moments : next)
        total += moments;
    }
    total = sumAcross(total, helpers);
    if (helper == 0 && lane < lanes)
      take(lane, total);
  }

  __device__ Element loadEdge() const {
    return hasEdge() ? Element::load(pointers.input, edgeElement()) : Element{};
  }

  __device__ __forceinline__ void applyToEdge(Element edge) const {
    if (!hasEdge())
      return;
    const int lane = edgeLane();
    float value[1]{(edge.number(0) - pivots()[lane]) * gains()[lane] + offsets()[lane]};
    finishAndStore(problem, pointers, edgeElement(), edgeElement(), value, isChannel(lane) ? 0 : 1);
  }

  const InstanceNormProblem &problem;
  const NormTiling &tiling;
  const NormPointers &pointers;
  const int lanes, thread;
  int firstChannel;
  /// The thread has `count` vectors, from vector `first` of the tensor.
  int count;
  int64_t first;
  /// In elements.
  int64_t firstOutput;

private:
  __device__ int lanePitch() const { return (lanes + 3) & ~3; }
  /// The value and the lane of each element outside the vectors.
  __device__ float2 *edges() const { return reinterpret_cast<float2 *>(shared); }

  /// Calls `body(position, lane)` for each position of the thread's vectors.
  template <class Body> __device__ __forceinline__ void forEachPosition(Body body) const {
    int lane = tiling.lanes.remainder(phase + column * Size);
#pragma unroll
    for (int position = 0; position < Size; ++position) {
      body(position, lane);
      lane = lane + 1 == lanes ? 0 : lane + 1;
    }
  }

  __device__ int headCount() const { return int(min(tiling.slabSize, int64_t{phase})); }
  __device__ int tailCount() const { return int(tiling.slabSize - headCount()) & (Size - 1); }
  __device__ bool hasEdge() const { return hasEdges && thread < headCount() + tailCount(); }
  /// The tail is numbered backwards.
  __device__ int64_t edgeElement() const {
    return slabBegin +
           (thread < headCount() ? thread : tiling.slabSize - 1 - (thread - headCount()));
  }
  __device__ int edgeLane() const {
    return thread < headCount() ? tiling.lanes.remainder(thread)
                                : lanes - 1 - tiling.lanes.remainder(thread - headCount());
  }

  __device__ Moments withEdges(int lane, Moments total) const {
    if (!hasEdges)
      return total;
    const float pivot = pivots()[lane];
#pragma unroll 2
    for (int index = 0; index < headCount() + tailCount(); ++index)
      if (float2 edge = edges()[index]; __float_as_int(edge.y) == lane)
        accumulate(total, edge.x - pivot);
    return total;
  }

  char *const shared;
  int64_t slabBegin;
  int sample, row, column;
  /// The number of elements before the slab's first vector.
  int phase;
  bool hasEdges;
};

} // namespace normrt::cuda
