// Brings a team its columns of the filter, from sm_80 on. A slice that does not fit in shared
// memory passes through two pages, once for each step: the team fetches one while it multiplies by
// the other.
#pragma once

#include "CUDA/Convolution/Fused/Warp/Signals.cuh"
#include "CUDA/WarpProduct.cuh"

namespace normrt::cuda {

template <class Sums> class FilterPages {
  static constexpr int kChunkBytes = normtarget::kChunkBytes;

public:
  /// By the whole block, before its first barrier. A slice that fits stays in shared memory.
  __device__ __forceinline__ static void preload(const FusedParameters &p, char *shared,
                                                 int piece) {
    if (p.streamsFilter())
      return;
    const auto *from = reinterpret_cast<const uint4 *>(p.filter(piece));
    auto *to = reinterpret_cast<uint4 *>(shared + normtarget::kHeaderBytes);
#pragma unroll 4
    for (int chunk = threadIdx.x; chunk < p.weightBytes / kChunkBytes; chunk += blockDim.x)
      to[chunk] = __ldcg(from + chunk);
  }

  __device__ FilterPages(const FusedParameters &p, uint32_t pages, int piece, int team)
      : p(p), pages(pages), piece(piece), own(ownChunk(threadIdx.x) * kChunkBytes), team(team) {
    if (p.streamsFilter())
      fetch();
  }

  template <int RowTaps, int FirstBand, int EndBand> __device__ __forceinline__ void startStep() {
    // Two bands are loaded at once, each a square for every chunk.
    const int lane = threadIdx.x % kWarpSize, square = lane / 8;
    ownColumn =
        (team * Sums::kTeamWidth + Sums::filterRow(0, square % 2, 0) + square / 2 * 8 + lane % 8) *
        kChunkBytes;
  }

  /// The team must come to the first product of each page, in order.
  __device__ __forceinline__ void seek(int product) {
    const int offset = Sums::filterRow(product, 0, 0) * kChunkBytes;
    if (offset == nextPage && p.streamsFilter()) {
      close();
      NamedBarrier<Sums::kTeamThreads>{1 + team}.wait();
      origin = filling - offset;
      filling = p.pageBytes - filling;
      nextPage = offset + p.pageBytes < p.weightBytes ? offset + p.pageBytes : 0;
      fetch();
    }
    current = pages + origin + offset + ownColumn;
  }

  /// `product` counts from the one that was sought.
  template <int RowTaps, int Bands>
  __device__ __forceinline__ Squares<2 * Bands> take(int product, int /*chunk*/, int band) const {
    return Squares<2 * Bands>::load(current + Sums::filterRow(product, 0, band) * kChunkBytes);
  }

  /// No copy may outlive the block.
  __device__ __forceinline__ static void close() {
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

private:
  /// A team copies only the columns that it reads, so the teams need not wait for each other.
  __device__ static int ownChunk(int thread) {
    const int inTeam = thread % Sums::kTeamThreads;
    return inTeam / Sums::kTeamWidth * Sums::kWidth +
           thread / Sums::kTeamThreads * Sums::kTeamWidth + inTeam % Sums::kTeamWidth;
  }

  __device__ __forceinline__ void fetch() const {
    const char *from = p.filter(piece) + nextPage + own;
    const uint32_t to = pages + filling + own;
    const int bytes = min(p.pageBytes, p.weightBytes - nextPage) - own;
#pragma unroll
    for (int done = 0; done < normtarget::kMaxPageBytes; done += kProductThreads * kChunkBytes)
      if (done < bytes)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + done), "l"(from + done)
                     : "memory");
  }

  const FusedParameters &p;
  const uint32_t pages;
  /// A pointer in place of `piece` takes one more register, and the loop a tenth more time.
  const int piece, own, team;
  /// From the first page: the one that is being fetched, and where the slice would start if all of
  /// it lay around the other.
  int filling = 0, origin = 0;
  /// In the slice.
  int nextPage = 0;
  int ownColumn = 0;
  uint32_t current = 0;
};

} // namespace normrt::cuda
