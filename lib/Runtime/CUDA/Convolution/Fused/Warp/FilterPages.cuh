// Brings a team its columns of the filter. A slice that does not fit in shared memory passes
// through two pages, once for each step: the team fetches one while it multiplies by the other.
#pragma once

#include "CUDA/Convolution/Fused/Warp/Signals.cuh"

namespace normrt::cuda {

/// A thread's share of a page, on its way from global to shared memory.
class PageCopy {
  static constexpr int kStep = kProductThreads * normtarget::kChunkBytes;

public:
#if __CUDA_ARCH__ >= 800
  static constexpr bool kHoldsRegisters = false;

  __device__ __forceinline__ void start(const char *from, uint32_t to, int bytes) {
#pragma unroll
    for (int done = 0; done < normtarget::kMaxPageBytes; done += kStep)
      if (done < bytes)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + done), "l"(from + done)
                     : "memory");
  }
  __device__ __forceinline__ void finish(uint32_t /*to*/, int /*bytes*/) {
    asm volatile("cp.async.wait_all;" ::: "memory");
  }
#else
  static constexpr bool kHoldsRegisters = true;

  __device__ __forceinline__ void start(const char *from, uint32_t /*to*/, int bytes) {
#pragma unroll
    for (int index = 0; index < kChunks; ++index)
      if (index * kStep < bytes)
        held[index] = __ldcg(reinterpret_cast<const uint4 *>(from + index * kStep));
  }
  __device__ __forceinline__ void finish(uint32_t to, int bytes) {
#pragma unroll
    for (int index = 0; index < kChunks; ++index)
      if (const uint4 chunk = held[index]; index * kStep < bytes)
        asm volatile("st.shared.v4.u32 [%0], {%1,%2,%3,%4};" ::"r"(to + index * kStep),
                     "r"(chunk.x), "r"(chunk.y), "r"(chunk.z), "r"(chunk.w)
                     : "memory");
  }

private:
  static constexpr int kChunks = normtarget::kMaxHeldPageBytes / kStep;
  uint4 held[kChunks]{};
#endif
};

template <class Sums> class FilterPages {
public:
  static constexpr int kProductBytes =
      Sums::kPlanes * Sums::kWidth * normtarget::kProductChunks * normtarget::kChunkBytes;

  __device__ FilterPages(const FusedParameters &p, uint32_t pages, int slice, int team)
      : p(p), pages(pages), slice(p.weights + int64_t{slice} * p.weightBytes),
        own(ownChunk(threadIdx.x) * normtarget::kChunkBytes), team(team) {
    PageCopy copy;
    if (streams())
      fetch(copy);
    endStep(copy);
  }

  /// Where a product's filter lies. The team must come to the first of each page, in order. `copy`
  /// lasts for a step, so that its registers are free for the epilogue.
  __device__ __forceinline__ uint32_t find(int product, PageCopy &copy) {
    const int offset = product * kProductBytes;
    if (offset == nextPage && streams()) {
      if (offset > 0 || !PageCopy::kHoldsRegisters)
        finish(copy);
      NamedBarrier<Sums::kTeamThreads>{kFirstPageBarrier + team}.wait();
      origin = filling - offset;
      filling = p.pageBytes - filling;
      nextPage = offset + p.pageBytes < p.weightBytes ? offset + p.pageBytes : 0;
      fetch(copy);
    }
    return pages + origin + offset;
  }

  __device__ __forceinline__ void endStep(PageCopy &copy) const {
    if (PageCopy::kHoldsRegisters && streams())
      finish(copy);
  }

  /// No copy may outlive the block.
  __device__ __forceinline__ static void close() { PageCopy().finish(0, 0); }

private:
  /// A team copies only the columns that it reads, so the teams need not wait for each other.
  __device__ static int ownChunk(int thread) {
    const int inTeam = thread % Sums::kTeamThreads;
    return inTeam / Sums::kTeamWidth * Sums::kWidth +
           thread / Sums::kTeamThreads * Sums::kTeamWidth + inTeam % Sums::kTeamWidth;
  }

  __device__ bool streams() const { return p.pageBytes < p.weightBytes; }
  /// From this thread's first chunk of the next page to that page's end.
  __device__ int ownBytes() const { return min(p.pageBytes, p.weightBytes - nextPage) - own; }
  __device__ __forceinline__ void finish(PageCopy &copy) const {
    copy.finish(pages + filling + own, ownBytes());
  }
  __device__ __forceinline__ void fetch(PageCopy &copy) const {
    copy.start(slice + nextPage + own, pages + filling + own, ownBytes());
  }

  const FusedParameters &p;
  const uint32_t pages;
  const char *const slice;
  const int own, team;
  /// From the first page: the one that is being fetched, and where the slice would start if all of
  /// it lay around the other.
  int filling = 0, origin = 0;
  /// In the slice.
  int nextPage = 0;
};

} // namespace normrt::cuda
