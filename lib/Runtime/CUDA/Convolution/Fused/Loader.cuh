// Fills stages. The pending norm is applied on the way from registers to shared memory.
#pragma once

#include "CUDA/Activation.cuh"
#include "CUDA/Convolution/Fused/PackedLeaky.cuh"
#include "CUDA/Convolution/Fused/Window.cuh"

namespace normrt::cuda {

template <NormType Type, bool General> class StageLoader : public StageWindow<General> {
  using Window = StageWindow<General>;
  using Window::kChunks, Window::kStep, Window::kLoads, Window::kOwned;
  using Window::p, Window::source, Window::table, Window::thread, Window::plane, Window::data;
  static constexpr bool kIsInt8 = Type == NORM_I8;
  static constexpr int kChannels = wholeVector(halfTypeOf(Type)), kNarrowChannels = kChannels / 2;
  using Leaky = PackedLeaky<halfTypeOf(Type)>;
  using Chunk = Pack<halfTypeOf(Type), kChannels>;
  using Codes = Pack<NORM_I8, kChannels>;
  using Affines = Pack<NORM_F32, 3 * kChannels>;
  using Values = float[kChannels];

public:
  using Window::Window;

  template <class Ring>
  __device__ __forceinline__ void loadStage(const Ring &ring, int slice, bool needsTable) const {
    if (needsTable || this->isStack())
      this->fillTable();
    if (needsTable)
      awaitEarlierKernels();
    if constexpr (General && kIsInt8) {
      if (source.type == NORM_I8)
        return copyCodes(ring);
    } else if constexpr (General) {
      if (Type == NORM_F16 && source.type == NORM_F32)
        return loadPairs<true>(ring, slice);
      if (source.residual)
        return loadPairs<false>(ring, slice);
    }
    loadChunks(ring);
  }

  template <class Ring>
  __device__ __forceinline__ void loadNarrowStage(const Ring &ring, bool needsTable) const {
    if (needsTable) {
      this->fillNarrowTable();
      awaitEarlierKernels();
    }
    withConstant<NORM_F32, Type>(p.sources[0].type, [&](auto stored) {
      if (p.sources[0].channels == 1)
        loadNarrow<decltype(stored)::value, 1>(ring);
      else
        loadNarrow<decltype(stored)::value, kNarrowChannels>(ring);
    });
  }

private:
  template <class Ring> __device__ __forceinline__ void loadChunks(const Ring &ring) const {
    const bool exists = this->hasChunk();
    const char *from = data + thread % kChunks * normtarget::kChunkBytes;

    Chunk loaded[kLoads];
    uint32_t inside = 0;
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const int pixel = this->entry(load);
      inside |= exists && pixel >= 0 ? 1U << load : 0;
      loadIf(exists && pixel >= 0, loaded[load], from + int64_t{pixel} * source.pixelBytes);
    }
    this->prefetchStage();

    const uint32_t to = firstTarget(ring);
    auto storeAll = [&](auto transform) {
      ring.waitUntilEmpty();
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        if (this->isPastSlots(load))
          break;
        storeOrClear((inside >> load & 1) != 0, to + load * kStep * normtarget::kChunkBytes,
                     transform(loaded[load]));
      }
    };
    if constexpr (!kIsInt8) {
      if (!source.coefficients)
        return storeAll([](const Chunk &chunk) { return chunk; });
    }
    const Affines affines = loadAffines(exists);
    if constexpr (General && !kIsInt8) {
      if (source.hasSilu)
        return storeAll([&](const Chunk &chunk) {
          Values values;
#pragma unroll
          for (int index = 0; index < kChannels; ++index)
            values[index] = roughSilu(normalized(chunk.number(index), affines, index));
          return Chunk::round({}, values);
        });
    }
    if (source.slope == 0)
      return storeAll([&](const Chunk &chunk) {
        return normalize(chunk, affines, [](uint32_t word) { return Leaky::relu(word); });
      });
    const uint32_t slopes = Leaky::slopes(source.slope);
    storeAll([&](const Chunk &chunk) {
      return normalize(chunk, affines,
                       [&](uint32_t word) { return Leaky::leakyRelu(word, slopes); });
    });
  }

  template <class Ring> __device__ __forceinline__ void copyCodes(const Ring &ring) const {
    const bool exists = this->hasChunk();
    Codes loaded[kLoads];
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const int pixel = this->entry(load);
      loaded[load] = {p.zeroCodes, p.zeroCodes};
      if (exists && pixel >= 0)
        loaded[load] =
            Codes::load(data, int64_t{pixel} * source.pixelBytes + thread % kChunks * kChannels);
    }
    this->prefetchStage();
    const uint32_t to = firstTarget(ring);
    ring.waitUntilEmpty();
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      if (this->isPastSlots(load))
        break;
      storeOrClear(true, to + load * kStep * normtarget::kChunkBytes, loaded[load]);
    }
  }

  /// For a chunk that takes two loads: the halves of one in f32, or else the source's and the
  /// residual's. Registers hold only some of a stage, so each store makes room for another load.
  template <bool IsF32, class Ring>
  __device__ __forceinline__ void loadPairs(const Ring &ring, int slice) const {
    constexpr int kAhead = 6;
    const bool exists = this->hasChunk(), ownsStage = !IsF32 && this->ownsStage(slice);
    const char *from = data + thread % kChunks * source.chunkBytes;
    const int64_t toSecond = IsF32 ? normtarget::kChunkBytes : source.residual - source.data;
    auto locate = [&](int entry) { return from + int64_t{entry & ~kOwned} * source.pixelBytes; };
    Chunk pairs[kAhead][2];
    auto start = [&](int load) {
      const int entry = this->entry(load);
      loadIf(exists && entry >= 0, pairs[load % kAhead][0], locate(entry));
      loadIf(exists && entry >= 0, pairs[load % kAhead][1], locate(entry) + toSecond);
    };
#pragma unroll
    for (int load = 0; load < kAhead; ++load)
      start(load);
    if (IsF32)
      this->prefetchStage();
    const Affines affines = loadAffinesOrIdentity(exists);
    const uint32_t to = firstTarget(ring);
    auto storeAll = [&](auto activateValue) {
      ring.waitUntilEmpty();
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        if (this->isPastSlots(load))
          break;
        const Chunk chunk = combine<IsF32>(pairs[load % kAhead], affines, activateValue);
        if (load + kAhead < kLoads)
          start(load + kAhead);
        const int entry = this->entry(load);
        storeOrClear(exists && entry >= 0, to + load * kStep * normtarget::kChunkBytes, chunk);
        if (!IsF32)
          storeIf(ownsStage && exists && entry >= kOwned, chunk,
                  source.sum + (locate(entry) - source.data));
      }
    };
    if (source.hasSilu)
      return storeAll([](float x) { return silu<!IsF32>(x); });
    // A branch for each chunk would keep their instructions from overlapping.
    const float slope = source.slope, lowest = slope == 0 ? 0 : -INFINITY;
    storeAll([&](float x) { return x < 0 ? fmaxf(x, lowest) * slope : x; });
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
          this->prefetch(pixels.x);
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

  template <class Element, int Channels>
  __device__ __forceinline__ void loadPixel(int pixel, Element (&loaded)[Channels]) const {
    const char *from = data + int64_t{pixel} * source.pixelBytes;
#pragma unroll
    for (int channel = 0; channel < Channels; ++channel, from += source.channelBytes)
      if (pixel >= 0 && channel < source.channels)
        loaded[channel] = Element::load(from, 0);
  }

  template <class Ring> __device__ __forceinline__ uint32_t firstTarget(const Ring &ring) const {
    constexpr int kSharers = kIsInt8 ? 2 : 1;
    return ring.stage() + thread % kSharers * Codes::kBytes +
           (thread % kChunks / kSharers * p.chunkPitch + thread / kChunks) *
               normtarget::kChunkBytes;
  }

  __device__ __forceinline__ Affines loadAffines(bool exists) const {
    const int channel = exists ? (this->firstChunk + thread % kChunks) * kChannels : 0;
    return Affines::load(source.coefficients,
                         (int64_t{this->march.sample} * source.channels + channel) * 3);
  }

  __device__ __forceinline__ Affines loadAffinesOrIdentity(bool exists) const {
    Affines affines{};
#pragma unroll
    for (int index = 0; index < kChannels; ++index)
      affines.words[3 * index + 1] = __float_as_uint(1);
    if (source.coefficients)
      affines = loadAffines(exists);
    return affines;
  }

  /// Otherwise the chunk is undefined. Leaves L1 to the coefficients.
  __device__ __forceinline__ static void loadIf(bool isWanted, Chunk &chunk, const char *from) {
    // A register that is only ever written under a predicate is kept through all the other paths.
#define NORM_LOAD_IF(otherwise)                                                                    \
  asm volatile("{.reg .pred wanted; setp.ne.b32 wanted, %5, 0;" otherwise                          \
               "@wanted ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];}"                    \
               : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])                                    \
               : "l"(from), "r"(int(isWanted)))
    uint32_t *w = chunk.words;
    if constexpr (General) // NOLINT(bugprone-branch-clone): it does not read assembly.
      NORM_LOAD_IF("mov.b32 %0, 0; mov.b32 %1, 0; mov.b32 %2, 0; mov.b32 %3, 0;");
    else
      NORM_LOAD_IF("");
#undef NORM_LOAD_IF
  }

  __device__ __forceinline__ static void storeIf(bool isWanted, const Chunk &chunk, void *to) {
    const uint32_t *w = chunk.words;
    asm volatile("{.reg .pred wanted; setp.ne.b32 wanted, %5, 0;"
                 "@wanted st.global.v4.u32 [%0], {%1,%2,%3,%4};}" ::"l"(to),
                 "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(int(isWanted)));
  }

  __device__ __forceinline__ static void storeOrClear(bool isWanted, uint32_t address,
                                                      const Chunk &chunk) {
    const uint32_t *w = chunk.words;
    asm volatile("{.reg .pred wanted; setp.ne.b32 wanted, %5, 0;"
                 "@wanted st.shared.v4.u32 [%0], {%1,%2,%3,%4};"
                 "@!wanted st.shared.v4.u32 [%0], {0,0,0,0};}" ::"r"(address),
                 "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(int(isWanted)));
  }

  __device__ __forceinline__ static void storeOrClear(bool isWanted, uint32_t address,
                                                      const Codes &codes) {
    asm volatile("{.reg .pred wanted; setp.ne.b32 wanted, %3, 0;"
                 "@wanted st.shared.v2.u32 [%0], {%1,%2};"
                 "@!wanted st.shared.v2.u32 [%0], {0,0};}" ::"r"(address),
                 "r"(codes.words[0]), "r"(codes.words[1]), "r"(int(isWanted)));
  }

  /// Adding 1.5 * 2^10 rounds an f16 to a whole number, and leaves that in its low byte.
  __device__ __forceinline__ static Codes quantize(Chunk chunk) {
#pragma unroll
    for (uint32_t &word : chunk.words)
      asm("add.rn.f16x2 %0, %0, %1;" : "+r"(word) : "r"(0x66006600));
    return {__byte_perm(chunk.words[0], chunk.words[1], 0x6420),
            __byte_perm(chunk.words[2], chunk.words[3], 0x6420)};
  }

  /// In half the instructions. Its error is less than that of rounding x to f16.
  __device__ __forceinline__ static float roughSilu(float x) {
    float curve = 0;
    asm("tanh.approx.f32 %0, %1;" : "=f"(curve) : "f"(x / 2));
    return fmaf(x / 2, curve, x / 2);
  }

  /// A value that is stored too must be as accurate as any other.
  template <bool IsStored> __device__ __forceinline__ static float silu(float x) {
    return IsStored ? lanes::computeSilu(x) : roughSilu(x);
  }

  __device__ __forceinline__ static float normalized(float x, const Affines &affines, int index) {
    return fmaf(x - affines.number(3 * index), affines.number(3 * index + 1),
                affines.number(3 * index + 2));
  }

  template <class Activate>
  __device__ __forceinline__ static auto normalize(Chunk chunk, const Affines &affines,
                                                   Activate activateWord) {
    Values values;
#pragma unroll
    for (int index = 0; index < kChannels; ++index)
      values[index] = normalized(chunk.number(index), affines, index);
    chunk = Chunk::round({}, values);
#pragma unroll
    for (uint32_t &word : chunk.words)
      word = activateWord(word);
    if constexpr (kIsInt8)
      return quantize(chunk);
    else
      return chunk;
  }

  template <bool IsF32, class Activate>
  __device__ __forceinline__ static Chunk combine(const Chunk (&pair)[2], const Affines &affines,
                                                  Activate activateValue) {
    Values values;
#pragma unroll
    for (int index = 0; index < kChannels; ++index)
      values[index] = activateValue(
          IsF32 ? normalized(__uint_as_float(pair[index / 4].words[index % 4]), affines, index)
                : normalized(pair[0].number(index), affines, index) + pair[1].number(index));
    return Chunk::round({}, values);
  }
};

/// Two groups take turns at the stages, so that one's loads are in flight while the other computes.
/// Its first table is filled while the kernel before this one is still running. Returns 1 if the
/// other group would load a further stage, and 0 if this one would.
template <NormType Type, bool General, class Ring>
__device__ __forceinline__ int runLoader(const FusedParameters &p, Ring ring, int marchTaps,
                                         const Share<General> &share, int group, int thread) {
  using Loader = StageLoader<Type, General>;
  const int stages = General ? p.rounds * p.stageCount.value : p.stageCount.value;
  auto toOwnSlot = [&] {
    for (int skipped = 0; skipped < Ring::kLoaders; ++skipped)
      ring.advance();
  };
  auto forEachOwnStage = [&](auto load) {
    if (group == 1)
      ring.advance();
    int index = group;
#pragma unroll 1
    for (March<General> march(p, share.rank); march.exists(); march.advance(p)) {
      uint32_t filledTables = 0;
#pragma unroll 1
      for (int step = 0; step < march.planes + marchTaps - 1; ++step, index -= stages)
#pragma unroll 1
        for (; index < stages; index += Ring::kLoaders, toOwnSlot()) {
          int round = index;
          const normtarget::Stage &stage = p.stages[General ? p.stageCount.peel(round) : index];
          ring.announce(stage, round);
          load(Loader(p, march, stage, step, share.part * p.rounds + round,
                      ring.table(Ring::kLoaders * stage.table + group), thread),
               (filledTables >> stage.table & 1) == 0);
          filledTables |= 1U << stage.table;
          ring.markFull();
        }
    }
    return index;
  };
  if constexpr (!General && Type != NORM_I8) {
    if (p.isNarrow)
      return forEachOwnStage(
          [&](const Loader &loader, bool needsTable) { loader.loadNarrowStage(ring, needsTable); });
  }
  return forEachOwnStage([&](const Loader &loader, bool needsTable) {
    loader.loadStage(ring, share.slice, needsTable);
  });
}

} // namespace normrt::cuda
