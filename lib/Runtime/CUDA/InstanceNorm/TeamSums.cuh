// How the blocks of a team learn each other's sums. Each leaves the unit's sums in `totals()`.
#pragma once

#include "CUDA/Barrier.cuh"
#include "CUDA/InstanceNorm/UnitShare.cuh"

#include <cooperative_groups.h>

namespace normrt::cuda {

/// In shared memory, after the tiling's bookkeeping: a barrier, and [part][lane] sums.
struct Inbox {
  __device__ Inbox(const NormTiling &tiling, char *shared)
      : barrier{sharedAddress(shared + tiling.bookkeepingBytes)},
        sums(reinterpret_cast<Moments *>(shared + tiling.bookkeepingBytes) + 1) {}

  template <class Share>
  __device__ __forceinline__ void addUp(const Share &share, int parts) const {
    share.sumPerLane(
        parts, [&](int lane, int part) { return sums[part * share.lanes + lane]; },
        [&](int lane, Moments total) { share.totals()[lane] = total; });
  }

  Barrier barrier;
  Moments *sums;
};

/// Through a board in global memory, with a row of sums for each block.
template <class Share, int Size>
__device__ __forceinline__ void sumGrid(const Share &share, Moments (&sums)[Size],
                                        const Inbox &inbox, int parts, Moments *board, int rank) {
  const int lanes = share.lanes, entries = share.tiling.team.value * lanes, step = parts * lanes;
  share.sumBlock(sums, [&](int lane, Moments total) { board[rank * lanes + lane] = total; });
  cooperative_groups::this_grid().sync();
  if (share.thread < step) {
    constexpr int kAhead = 9;
    Moments total{};
#pragma unroll 1
    for (int entry = share.thread; entry < entries; entry += kAhead * step) {
      Moments next[kAhead]{};
#pragma unroll
      for (int ahead = 0; ahead < kAhead; ++ahead)
        if (entry + ahead * step < entries)
          next[ahead] = __ldcg(board + entry + ahead * step);
#pragma unroll
      for (Moments moments : next)
        total += moments;
    }
    inbox.sums[share.thread] = total;
  }
  __syncthreads();
  inbox.addUp(share, parts);
}

/// Tells the cluster that this block can receive.
__device__ __forceinline__ void openInbox([[maybe_unused]] const Inbox &inbox,
                                          [[maybe_unused]] const NormTiling &tiling) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x == 0) {
    inbox.barrier.initialize(1);
    inbox.barrier.arriveAndExpect(tiling.team.value * tiling.lanes.value * sizeof(Moments));
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
#endif
}

/// Each block writes to every inbox. That needs no fence, and no block outlives its own work.
template <class Share, int Size>
__device__ __forceinline__ void sumCluster(const Share &share, Moments (&sums)[Size],
                                           const Inbox &inbox, int rank) {
#if __CUDA_ARCH__ >= 900
  const int team = share.tiling.team.value;
  __syncwarp();
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
  share.sumBlock(sums, [&](int lane, Moments total) {
#pragma unroll 2
    for (int other = 0; other < team; ++other)
      asm volatile(
          "{.reg .b32 to, barrier; mapa.shared::cluster.u32 to, %0, %2;"
          "mapa.shared::cluster.u32 barrier, %1, %2;"
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [to], {%3, %4},"
          "[barrier];}" ::"r"(sharedAddress(inbox.sums + rank * share.lanes + lane)),
          "r"(inbox.barrier.address), "r"(other), "f"(total.x), "f"(total.y)
          : "memory");
  });
  inbox.barrier.wait(0);
  inbox.addUp(share, team);
#endif
}

} // namespace normrt::cuda
