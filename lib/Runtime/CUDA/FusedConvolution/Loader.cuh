// Fills stages. Padding, upsampling and a concat are only its index arithmetic, and the pending norm
// is applied on the way from registers to shared memory.
#pragma once

#include "CUDA/FusedConvolution/Pipeline.cuh"
#include "CUDA/Vectors.cuh"
#include "Formulas.h"

namespace normrt::cuda {

template <NormType Type> class StageLoader {
  using Chunk = Pack<Type, normtiling::kChunkChannels>;
  static constexpr int kChunks = normtiling::kStageChunks;

public:
  /// `plane` is the window's first, in the padded input.
  __device__ StageLoader(const FusedParameters &p, const March &march, const normtiling::Stage &stage,
                         int plane, int thread)
      : p(p), march(march), stage(stage), source(p.sources[stage.source]), thread(thread) {
    const int stored = storedPosition(0, plane + stage.plane);
    slots = stored < 0 ? 0 : p.slots;
    data = source.data + march.sample * source.sampleBytes + stored * source.planeBytes;
  }

  /// Four neighbouring threads take the chunks of one pixel.
  __device__ __forceinline__ void loadChunks(const Ring &ring) const {
    constexpr int kStep = kGroupThreads / kChunks, kLoads = normtiling::kMaxSlots / kStep;
    const int chunk = thread % kChunks, firstSlot = thread / kChunks;
    const bool exists = chunk < stage.chunks;
    const char *from = data + (stage.firstChunk + chunk) * normtiling::kChunkBytes;

    Chunk loaded[kLoads];
    bool isInside[kLoads];
    int pixel = 0;
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      // Each of the four works out where one of their next four pixels is.
      if (load % kChunks == 0)
        pixel = findPixel(firstSlot + (load + chunk) * kStep, stage.columnPhase);
      const int own = __shfl_sync(~0U, pixel, load % kChunks, kChunks);
      isInside[load] = exists && own >= 0;
      loaded[load] = {};
      if (isInside[load])
        loadOnce(loaded[load], from + int64_t{own} * source.pixelBytes);
    }

    const uint32_t to = ring.stage() + (chunk * p.chunkPitch + firstSlot) * normtiling::kChunkBytes;
    auto storeAll = [&](auto transform) {
      ring.waitUntilEmpty();
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        if (isInside[load])
          transform(loaded[load]);
        if (firstSlot + load * kStep < p.slots)
          storeShared(to + load * kStep * normtiling::kChunkBytes, loaded[load]);
      }
    };
    if (!source.coefficients)
      return storeAll([](Chunk &) {});
    using Affines = Pack<NORM_F32, 3 * normtiling::kChunkChannels>;
    const int channel = exists ? (stage.firstChunk + chunk) * normtiling::kChunkChannels : 0;
    const auto affines = Affines::load(source.coefficients, (int64_t{march.sample} * source.channels + channel) * 3);
    const uint32_t slopes = Pack<Type, 2>::round({}, {source.slope, source.slope}).words[0];
    storeAll([&](Chunk &values) { normalize(values, affines, slopes); });
  }

  /// A slot gets four channels of two neighbouring pixels, from any layout and float type.
  template <NormType Stored> __device__ __forceinline__ void loadNarrow(const Ring &ring) const {
    constexpr int kAhead = 5, kChannels = normtiling::kNarrowChannels;
#pragma unroll 1
    for (int base = 0; base < p.slots; base += kAhead * kGroupThreads) {
      Pack<Stored, 1> loaded[kAhead][2 * kChannels]{};
#pragma unroll
      for (int ahead = 0; ahead < kAhead; ++ahead) {
        if (base + ahead * kGroupThreads >= slots)
          break;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int pixel = findPixel(base + ahead * kGroupThreads + thread, half);
          const char *from = data + int64_t{pixel} * source.pixelBytes;
#pragma unroll
          for (int channel = 0; channel < kChannels; ++channel, from += source.channelBytes)
            if (pixel >= 0 && channel < source.channels)
              loaded[ahead][half * kChannels + channel] = Pack<Stored, 1>::load(from, 0);
        }
      }
      if (base == 0)
        ring.waitUntilEmpty();
#pragma unroll
      for (int ahead = 0; ahead < kAhead; ++ahead) {
        const int slot = base + ahead * kGroupThreads + thread;
        if (slot >= p.slots)
          break;
        float values[2 * kChannels];
#pragma unroll
        for (int index = 0; index < 2 * kChannels; ++index)
          values[index] = loaded[ahead][index].number(0);
        storeShared(ring.stage() + slot * normtiling::kChunkBytes, Chunk::round({}, values));
      }
    }
  }

private:
  /// From a position in the padded input to one in the source, or -1 for a zero.
  __device__ __forceinline__ int storedPosition(int axis, int padded) const {
    const int size = p.axes[axis].inputSize;
    int position = padded - p.axes[axis].before;
    if (p.reflects)
      position = size - 1 - abs(size - 1 - abs(position));
    return unsigned(position) < unsigned(size) ? source.upsampling[axis].quotient(position) : -1;
  }

  /// The slot's pixel in the source's plane, or -1 for a zero.
  __device__ __forceinline__ int findPixel(int slot, int columnPhase) const {
    int down = slot;
    const int across = p.rowPitch.peel(down);
    const int row = storedPosition(1, (march.row + down) * p.axes[1].stride + stage.rowPhase);
    const int column = storedPosition(2, (march.column + across) * p.axes[2].stride + columnPhase);
    return slot < slots && (row | column) >= 0 ? row * source.width + column : -1;
  }

  /// Leaves L1 to the coefficients.
  __device__ __forceinline__ static void loadOnce(Chunk &chunk, const char *from) {
    uint32_t *w = chunk.words;
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(from));
  }

  __device__ __forceinline__ static void storeShared(uint32_t address, const Chunk &chunk) {
    const uint32_t *w = chunk.words;
    asm volatile("st.shared.v4.u32 [%0], {%1,%2,%3,%4};" ::"r"(address), "r"(w[0]), "r"(w[1]),
                 "r"(w[2]), "r"(w[3]));
  }

  /// With a slope in [0, 1], a leaky relu is a maximum.
  template <class Affines>
  __device__ __forceinline__ static void normalize(Chunk &chunk, const Affines &affines, uint32_t slopes) {
    float values[normtiling::kChunkChannels];
#pragma unroll
    for (int index = 0; index < normtiling::kChunkChannels; ++index)
      values[index] = fmaf(chunk.number(index) - affines.number(3 * index), affines.number(3 * index + 1),
                           affines.number(3 * index + 2));
    chunk = Chunk::round({}, values);
#pragma unroll
    for (uint32_t &pair : chunk.words)
      if constexpr (Type == NORM_F16)
        asm("{.reg .b32 low; mul.f16x2 low, %0, %1; max.f16x2 %0, %0, low;}" : "+r"(pair) : "r"(slopes));
      else
        asm("{.reg .b32 low; mul.bf16x2 low, %0, %1; max.bf16x2 %0, %0, low;}" : "+r"(pair) : "r"(slopes));
  }

  const FusedParameters &p;
  const March &march;
  const normtiling::Stage &stage;
  const FusedParameters::Source &source;
  const int thread;
  /// Those that may hold more than zeros.
  int slots;
  const char *data;
};

/// Two groups take turns at the stages, so that one's loads are in flight while the other computes.
template <NormType Type>
__device__ __forceinline__ void runLoader(const FusedParameters &p, Ring ring, int marchTaps, int rank,
                                          int group, int thread) {
  bool isOwn = group == 0;
  forEachMarch(p, rank, [&](const March &march) {
#pragma unroll 1
    for (int step = 0; step < march.planes + marchTaps - 1; ++step)
#pragma unroll 1
      for (int index = 0; index < p.stageCount; ++index, ring.advance(), isOwn = !isOwn) {
        if (!isOwn)
          continue;
        const StageLoader<Type> loader(p, march, p.stages[index],
                                       (march.firstPlane + step) * p.axes[0].stride, thread);
        if (p.isNarrow)
          withConstant<NORM_F32, Type>(p.sources[0].type, [&](auto stored) {
            loader.template loadNarrow<decltype(stored)::value>(ring);
          });
        else
          loader.loadChunks(ring);
        ring.markFull();
      }
  });
}

} // namespace normrt::cuda
