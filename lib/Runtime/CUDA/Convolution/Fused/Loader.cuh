// Fills stages. Padding, upsampling and a concat are only its index arithmetic, and the pending
// norm is applied on the way from registers to shared memory.
#pragma once

#include "CUDA/Convolution/Fused/PackedLeaky.cuh"
#include "CUDA/Convolution/Fused/Pipeline.cuh"
#include "Core/Formulas.h"

namespace normrt::cuda {

/// A loader is bound by its instructions, so where each slot's pixel lies is worked out once for a
/// march, and kept in a table in shared memory. No entry is read outside the warp that wrote it.
template <NormType Type> class StageLoader {
  static constexpr int kChannels = wholeVector(Type);
  using Leaky = PackedLeaky<Type>;
  using Chunk = Pack<Type, kChannels>;
  using Entries = Pack<NORM_I32, 4>;
  static constexpr int kChunks = normtarget::kStageChunks;
  /// Four neighbouring threads take the chunks of one pixel.
  static constexpr int kStep = kGroupThreads / kChunks, kLoads = normtarget::kMaxSlots / kStep;
  static constexpr int kEntries = normtarget::kTableBytes / sizeof(int) / kStep;

public:
  static constexpr int kNarrowChannels = kChannels / 2;

  /// `plane` is the window's first, in the padded input.
  __device__ StageLoader(const FusedParameters &p, const March &march,
                         const normtarget::Stage &stage, int plane, int *table, int thread)
      : p(p), march(march), stage(stage), source(p.sources[stage.source]), table(table),
        thread(thread), plane(storedPosition(0, plane + stage.plane)),
        data(source.data + march.sample * source.sampleBytes + this->plane * source.planeBytes +
             stage.firstChunk * normtarget::kChunkBytes) {}

  __device__ __forceinline__ void fillTable() const {
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kEntries; first += kChunks) {
      const int load = first + thread % kChunks;
      table[thread / kChunks * kEntries + load] =
          findPixel(thread / kChunks + load * kStep, stage.columnPhase);
    }
    __syncwarp();
  }

  template <class Ring> __device__ __forceinline__ void loadChunks(const Ring &ring) const {
    const int chunk = thread % kChunks, firstSlot = thread / kChunks;
    const bool exists = chunk < stage.chunks && plane >= 0;
    const char *from = data + chunk * normtarget::kChunkBytes;

    Chunk loaded[kLoads];
    uint32_t inside = 0;
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const int pixel = Entries::load(table, firstSlot * kEntries + load / 4 * 4).words[load % 4];
      inside |= exists && pixel >= 0 ? 1U << load : 0;
      loadIf(exists && pixel >= 0, loaded[load], from + int64_t{pixel} * source.pixelBytes);
    }
    if (plane + p.planesAhead < source.depth && p.planesAhead > 0) {
#pragma unroll
      for (int load = 0; load < kEntries; load += kChunks)
        prefetch(table[firstSlot * kEntries + load + chunk]);
    }

    const uint32_t to = ring.stage() + (chunk * p.chunkPitch + firstSlot) * normtarget::kChunkBytes;
    auto storeAll = [&](auto transform) {
      ring.waitUntilEmpty();
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        if (load * kStep >= normtarget::kTilePixels && firstSlot + load * kStep >= p.slots)
          break;
        transform(loaded[load]);
        storeOrClear((inside >> load & 1) != 0, to + load * kStep * normtarget::kChunkBytes,
                     loaded[load]);
      }
    };
    if (!source.coefficients)
      return storeAll([](Chunk &) {});
    using Affines = Pack<NORM_F32, 3 * kChannels>;
    const int channel = exists ? (stage.firstChunk + chunk) * kChannels : 0;
    const auto affines =
        Affines::load(source.coefficients, (int64_t{march.sample} * source.channels + channel) * 3);
    if (source.slope == 0)
      return storeAll([&](Chunk &values) {
        normalize(values, affines, [](uint32_t word) { return Leaky::relu(word); });
      });
    const uint32_t slopes = Leaky::slopes(source.slope);
    storeAll([&](Chunk &values) {
      normalize(values, affines, [&](uint32_t word) { return Leaky::leakyRelu(word, slopes); });
    });
  }

  __device__ __forceinline__ void fillNarrowTable() const {
#pragma unroll 1
    for (int slot = thread; slot < p.slots; slot += kGroupThreads)
      reinterpret_cast<int2 *>(table)[slot] = {findPixel(slot, 0), findPixel(slot, 1)};
  }

  /// A slot gets two neighbouring pixels, from any layout.
  template <NormType Stored, int Channels, class Ring>
  __device__ __forceinline__ void loadNarrow(const Ring &ring) const {
    constexpr int kAhead = 5;
#pragma unroll 1
    for (int base = thread; base < p.slots; base += kAhead * kGroupThreads) {
      Pack<Stored, 1> loaded[kAhead][2][Channels]{};
#pragma unroll
      for (int ahead = 0; ahead < kAhead; ++ahead) {
        if (base + ahead * kGroupThreads >= p.slots || plane < 0)
          break;
        const int2 pixels = reinterpret_cast<const int2 *>(table)[base + ahead * kGroupThreads];
        loadPixel(pixels.x, loaded[ahead][0]);
        loadPixel(pixels.y, loaded[ahead][1]);
        if (Channels == 1 && p.planesAhead > 0 && plane + p.planesAhead < source.depth)
          prefetch(pixels.x);
      }
      if (base == thread)
        ring.waitUntilEmpty();
#pragma unroll
      for (int ahead = 0; ahead < kAhead; ++ahead) {
        const int slot = base + ahead * kGroupThreads;
        if (slot >= p.slots)
          break;
        float values[kChannels]{};
#pragma unroll
        for (int index = 0; index < 2 * Channels; ++index)
          values[index / Channels * kNarrowChannels + index % Channels] =
              loaded[ahead][index / Channels][index % Channels].number(0);
        Chunk pixels = Chunk::round({}, values);
        const uint32_t to = ring.stage() + slot * normtarget::kChunkBytes;
        storeOrClear(true, to, pixels);
        pixels.words[2] = pixels.words[3] = 0;
        if (p.chunkPitch > 0)
          storeOrClear(true, to + p.chunkPitch * normtarget::kChunkBytes, pixels);
      }
    }
  }

private:
  template <class Element, int Channels>
  __device__ __forceinline__ void loadPixel(int pixel, Element (&loaded)[Channels]) const {
    const char *from = data + int64_t{pixel} * source.pixelBytes;
#pragma unroll
    for (int channel = 0; channel < Channels; ++channel, from += source.channelBytes)
      if (pixel >= 0 && channel < source.channels)
        loaded[channel] = Element::load(from, 0);
  }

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
    return slot < p.slots && (row | column) >= 0 ? row * source.width + column : -1;
  }

  /// Starts the same pixel of a later plane on its way to L2.
  __device__ __forceinline__ void prefetch(int pixel) const {
    const char *later =
        data + p.planesAhead * source.planeBytes + int64_t{pixel} * source.pixelBytes;
    if (pixel >= 0)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(later));
  }

  /// Otherwise the chunk is undefined. Leaves L1 to the coefficients.
  __device__ __forceinline__ static void loadIf(bool isWanted, Chunk &chunk, const char *from) {
    uint32_t *w = chunk.words;
    asm volatile("{.reg .pred wanted; setp.ne.b32 wanted, %5, 0;"
                 "@wanted ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];}"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(from), "r"(int(isWanted)));
  }

  __device__ __forceinline__ static void storeOrClear(bool isWanted, uint32_t address,
                                                      const Chunk &chunk) {
    const uint32_t *w = chunk.words;
    asm volatile("{.reg .pred wanted; setp.ne.b32 wanted, %5, 0;"
                 "@wanted st.shared.v4.u32 [%0], {%1,%2,%3,%4};"
                 "@!wanted st.shared.v4.u32 [%0], {0,0,0,0};}" ::"r"(address),
                 "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(int(isWanted)));
  }

  template <class Affines, class Activate>
  __device__ __forceinline__ static void normalize(Chunk &chunk, const Affines &affines,
                                                   Activate activateWord) {
    float values[kChannels];
#pragma unroll
    for (int index = 0; index < kChannels; ++index)
      values[index] = fmaf(chunk.number(index) - affines.number(3 * index),
                           affines.number(3 * index + 1), affines.number(3 * index + 2));
    chunk = Chunk::round({}, values);
#pragma unroll
    for (uint32_t &word : chunk.words)
      word = activateWord(word);
  }

  const FusedParameters &p;
  const March &march;
  const normtarget::Stage &stage;
  const FusedParameters::Source &source;
  int *const table;
  const int thread;
  /// Of the source, or -1 for zeros.
  const int plane;
  const char *const data;
};

/// Two groups take turns at the stages, so that one's loads are in flight while the other computes.
/// Returns 1 if the other group would load a further stage, and 0 if this one would.
template <NormType Type, class Ring>
__device__ __forceinline__ int runLoader(const FusedParameters &p, Ring ring, int marchTaps,
                                         int rank, int group, int thread) {
  auto toOwnSlot = [&] {
    for (int skipped = 0; skipped < Ring::kLoaders; ++skipped)
      ring.advance();
  };
  auto forEachOwnStage = [&](auto load) {
    if (group == 1)
      ring.advance();
    int index = group;
#pragma unroll 1
    for (March march(p, rank); march.exists(); march.advance(p)) {
      uint32_t filledTables = 0;
#pragma unroll 1
      for (int step = 0; step < march.planes + marchTaps - 1; ++step, index -= p.stageCount)
#pragma unroll 1
        for (; index < p.stageCount; index += Ring::kLoaders, toOwnSlot()) {
          const normtarget::Stage &stage = p.stages[index];
          load(StageLoader<Type>(p, march, stage, (march.firstPlane + step) * p.axes[0].stride,
                                 ring.table(Ring::kLoaders * stage.table + group), thread),
               (filledTables >> stage.table & 1) == 0);
          filledTables |= 1U << stage.table;
          ring.markFull();
        }
    }
    return index;
  };
  if (!p.isNarrow)
    return forEachOwnStage([&](const StageLoader<Type> &loader, bool needsTable) {
      if (needsTable)
        loader.fillTable();
      loader.loadChunks(ring);
    });
  return forEachOwnStage([&](const StageLoader<Type> &loader, bool needsTable) {
    if (needsTable)
      loader.fillNarrowTable();
    withConstant<NORM_F32, Type>(p.sources[0].type, [&](auto stored) {
      if (p.sources[0].channels == 1)
        loader.template loadNarrow<decltype(stored)::value, 1>(ring);
      else
        loader.template loadNarrow<decltype(stored)::value, StageLoader<Type>::kNarrowChannels>(
            ring);
    });
  });
}

} // namespace normrt::cuda
