// The product loop on wgmma. One block runs on each multiprocessor: two groups of warps multiply,
// and two load.
#include "CUDA/Convolution/Fused/Epilogue.cuh"
#include "CUDA/Convolution/Fused/Launching.cuh"
#include "CUDA/Convolution/Fused/Loader.cuh"
#include "CUDA/Convolution/Fused/Warpgroup/Fragments.cuh"
#include "CUDA/Convolution/Fused/Warpgroup/Instructions.cuh"

namespace normrt::cuda {
namespace {

constexpr int kThreads = kProductThreads + normtarget::kWarpgroupLoaders * kGroupThreads;

struct WarpgroupParameters : FusedParameters {
  /// In slots. Eight neighbouring pixels are eight rows of an operand, and a group has two
  /// operands.
  int toNextEight, toSecondHalf, toSecondGroup;
  /// As in the tiling.
  int batch;
  /// For dropOldestPlane.
  float zero;
  /// What each product adds to the low word of its pixels' MatrixOperand.
  int offsets[normtarget::kMaxProducts];
};

/// The tensor cores and the bulk copies reach shared memory by another path than threads do.
__device__ __forceinline__ void fenceSharedMemory() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

struct WarpgroupRing : BarrierRing<normtarget::kWarpgroupLoaders> {
  using BarrierRing::BarrierRing;

  __device__ Barrier weightsLoaded() const { return empty(normtarget::kMaxRing); }
  __device__ void markFull() const {
    fenceSharedMemory();
    BarrierRing::markFull();
  }
};

/// Has the two groups use the tensor cores in turn, so that one's epilogue hides behind the other's
/// products.
struct Turns {
  __device__ void wait() const {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + group), "n"(kProductThreads) : "memory");
  }
  __device__ void pass() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(2 - group), "n"(kProductThreads) : "memory");
  }
  int group;
};

template <NormType Type, int MarchTaps, int Width>
__device__ __forceinline__ void runProducts(const WarpgroupParameters &p, WarpgroupRing ring,
                                            int slice, int rank, int group) {
  constexpr int kColumns = MarchTaps * Width;
  using Sums = WarpgroupSums<MarchTaps, Width>;
  const int firstSlot = group * p.toSecondGroup;
  const MatrixOperand weights(ring.weights(), kColumns, 8);
  const Turns turns{group};
  FusedEpilogue<Type, Sums> epilogue(p, ring.bias(), slice, rank, threadIdx.x);
  Sums sums;
  auto startNextPlane = [&] {
    sums.dropOldestPlane(p.zero);
    epilogue.startPlane(sums);
  };
  startNextPlane();

  if (group == 1)
    turns.pass();
  ring.weightsLoaded().wait(0);
#pragma unroll 1
  for (March march(p, rank); march.exists(); march.advance(p)) {
    epilogue.begin(march);
#pragma unroll 1
    for (int plane = 1 - MarchTaps; plane < march.planes; ++plane) {
#pragma unroll 1
      for (int stage = 0, product = 0; stage < p.stageCount; ++stage, ring.advance()) {
        const MatrixOperand pixels(ring.stage() + firstSlot * normtarget::kChunkBytes, 0,
                                   p.toNextEight);
        const int end = product + p.stages[stage].products;
        ring.waitUntilFull();
        turns.wait();
        withConstant<6, 3, 2, 1>(p.batch, [&](auto size) {
          pin(sums.halves);
#pragma unroll 1
          do {
            beginProducts();
#pragma unroll
            for (int ahead = 0; ahead < size.value; ++ahead, ++product) {
              const uint64_t filter = weights.plus(product * normtarget::kProductChunks * kColumns);
              addProduct<Type>(sums.halves[0], pixels.plus(p.offsets[product]), filter);
              addProduct<Type>(sums.halves[1], pixels.plus(p.offsets[product] + p.toSecondHalf),
                               filter);
            }
            commitProducts();
          } while (product < end);
          turns.pass();
          finishProducts(sums.halves);
        });
        ring.markEmpty();
      }
      // The planes before the first hold what the last march left, and are dropped.
      if (plane >= 0)
        epilogue.retire(sums);
      startNextPlane();
    }
  }
  if (group == 0)
    turns.wait();
  epilogue.flushStatistics();
}

__device__ __forceinline__ void prepareBlock(const FusedParameters &p, const WarpgroupRing &ring,
                                             int slice, int width) {
  if (threadIdx.x == 0) {
    ring.initialize();
    ring.weightsLoaded().initialize(1);
    fenceSharedMemory();
    ring.weightsLoaded().arriveAndExpect(p.weightBytes);
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(ring.weights()),
        "l"(p.weights + int64_t{slice} * p.weightBytes), "r"(p.weightBytes),
        "r"(ring.weightsLoaded().address)
        : "memory");
  }
  loadBias(p.output, ring.bias(), slice, width);
  __syncthreads();
}

template <NormType Type, int MarchTaps, int Width>
__global__
__launch_bounds__(kThreads,
                  1) void fusedConvolutionKernel(const __grid_constant__ WarpgroupParameters p) {
  extern __shared__ __align__(128) char shared[];
  const WarpgroupRing ring(p, shared);
  // Blocks that read the same pixels are neighbours, and meet in L2.
  int rank = blockIdx.x;
  const int slice = p.slices.peel(rank);
  letNextKernelStart();
  if (!p.hasConstantWeights)
    awaitEarlierKernels();
  prepareBlock(p, ring, slice, Width);
  awaitEarlierKernels();
  // The shuffle tells the compiler that a warp agrees on it.
  const int group = __shfl_sync(~0U, threadIdx.x / kGroupThreads, 0);
  constexpr int kProductRegisters = Width == 64 || MarchTaps * Width == 96 ? 152 : 136;
  constexpr int kLoaderRegisters = 256 - kProductRegisters;
  if (group < kProductGroups) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kProductRegisters));
    runProducts<Type, MarchTaps, Width>(p, ring, slice, rank, group);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLoaderRegisters));
    runLoader<Type>(p, ring, MarchTaps, rank, group - kProductGroups, threadIdx.x % kGroupThreads);
  }
}

template <NormType Type, int MarchTaps, int Width> struct WarpgroupKernels {
  static auto get(const normtarget::ConvolutionTiling & /*tiling*/) {
    return &fusedConvolutionKernel<Type, MarchTaps, Width>;
  }
};

ProductLoop::Launcher prepareWarpgroups(const normtarget::ConvolutionTiling &tiling, NormType type,
                                        FusedParameters &parameters) {
  placePixels(parameters.output, tiling.isLine, distanceToPixel);
  WarpgroupParameters own{};
  own.toNextEight = tiling.isLine ? 8 : tiling.rowPitch;
  own.toSecondHalf = tiling.isLine ? 64 : 8;
  own.toSecondGroup = tiling.isLine ? 128 : 8 * tiling.rowPitch;
  own.batch = tiling.batch;
  packOffsets(tiling, own.offsets);
  return launcherOf(findKernel<WarpgroupKernels>(type, tiling), tiling, own);
}

} // namespace

ProductLoop warpgroupLoop(normtarget::Variant variant) {
  return {"wgmma", WarpgroupSums<1, 32>::kWarps, variant.width, prepareWarpgroups};
}

} // namespace normrt::cuda
