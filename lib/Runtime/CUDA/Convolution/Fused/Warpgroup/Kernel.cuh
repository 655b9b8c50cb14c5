// The product loop on wgmma. One block runs on each multiprocessor: two groups of warps multiply,
// and one or two load.
#pragma once

#include "CUDA/Convolution/Fused/Epilogue.cuh"
#include "CUDA/Convolution/Fused/Launching.cuh"
#include "CUDA/Convolution/Fused/Loader.cuh"
#include "CUDA/Convolution/Fused/Warpgroup/Fragments.cuh"
#include "CUDA/Convolution/Fused/Warpgroup/Instructions.cuh"

namespace normrt::cuda {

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

/// A filter that streams has a page for each stage, which arrives at the same barrier as its
/// pixels.
template <int MarchTaps, int Width, bool General>
class WarpgroupRing : public BarrierRing<normtarget::countWarpgroupLoaders({MarchTaps, Width})> {
  using Base = BarrierRing<normtarget::countWarpgroupLoaders({MarchTaps, Width})>;
  using Base::p, Base::slot;

public:
  static constexpr int kProductRows = normtarget::kProductChunks * MarchTaps * Width;

  // NOLINTNEXTLINE(readability-non-const-parameter): it does not see into the dependent base.
  __device__ WarpgroupRing(const FusedParameters &p, char *shared, const char *filter)
      : Base(p, shared), filter(filter) {}

  __device__ bool streams() const { return General && p.streamsFilter(); }
  __device__ uint32_t page() const { return this->weights() + slot * p.pageBytes; }

  /// By one thread, before the block's first barrier.
  __device__ void initialize(int rank) const {
    Base::initialize(streams() ? 1 : 0);
    filterLoaded().initialize(1);
    fenceSharedMemory();
    if (!streams())
      return copy(filterLoaded(), this->weights(), filter, p.weightBytes);
    // The first blocks each bring a page to L2, where the others find it.
    if (const int offset = rank * p.pageBytes; offset < p.weightBytes)
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(filter + offset),
                   "r"(min(p.pageBytes, p.weightBytes - offset)));
  }
  __device__ void waitForFilter() const {
    if (!streams())
      filterLoaded().wait(0);
  }

  __device__ void announce(const normtarget::Stage &stage, int round) {
    firstProduct = round * p.roundProducts + stage.firstProduct;
    products = stage.products;
  }
  __device__ void waitUntilEmpty() const {
    constexpr int kBytes = kProductRows * normtarget::kChunkBytes;
    Base::waitUntilEmpty();
    if (streams() && threadIdx.x % kGroupThreads == 0)
      copy(this->full(slot), page(), filter + firstProduct * kBytes, products * kBytes);
  }
  __device__ void markFull() const {
    fenceSharedMemory();
    Base::markFull();
  }

private:
  __device__ Barrier filterLoaded() const { return this->empty(normtarget::kMaxRing); }

  __device__ static void copy(Barrier barrier, uint32_t to, const char *from, int bytes) {
    barrier.arriveAndExpect(bytes);
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(barrier.address)
        : "memory");
  }

  const char *const filter;
  int firstProduct = 0, products = 0;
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

/// Runs the products of one stage, from `product` to `end`. `weights` is where the round's first
/// would lie.
template <NormType Type, int ProductRows, class Sums>
__device__ __forceinline__ void
multiplyStage(const WarpgroupParameters &p, Sums &sums, const MatrixOperand &pixels,
              const MatrixOperand &weights, int &product, int end, const Turns &turns) {
  withConstant<6, 3, 2, 1>(p.batch, [&](auto size) {
    pin(sums.halves);
#pragma unroll 1
    do {
      beginProducts();
#pragma unroll
      for (int ahead = 0; ahead < size.value; ++ahead, ++product) {
        const uint64_t filter = weights.plus(product * ProductRows);
        addProduct<Type>(sums.halves[0], pixels.plus(p.offsets[product]), filter);
        addProduct<Type>(sums.halves[1], pixels.plus(p.offsets[product] + p.toSecondHalf), filter);
      }
      commitProducts();
    } while (product < end);
    turns.pass();
    finishProducts(sums.halves);
  });
}

template <NormType Type, int MarchTaps, int Width, bool General, class Ring>
__device__ __forceinline__ void runProducts(const WarpgroupParameters &p, Ring ring,
                                            const Share<General> &share, int group) {
  using Sums = WarpgroupSums<MarchTaps, Width, SumOf<Type>>;
  const int firstSlot = group * p.toSecondGroup;
  const Turns turns{group};
  EpilogueOf<Type, Sums, General> epilogue(p, ring.bias(), share);
  Sums sums;
  auto startNextPlane = [&] {
    sums.dropOldestPlane(SumOf<Type>(p.zero));
    epilogue.startPlane(sums);
  };
  auto runRound = [&](int round) {
#pragma unroll 1
    for (int stage = 0, product = 0; stage < p.stageCount.value; ++stage, ring.advance()) {
      const MatrixOperand pixels(ring.stage() + firstSlot * normtarget::kChunkBytes, 0,
                                 p.toNextEight);
      MatrixOperand weights(ring.streams() ? ring.page() : ring.weights(), MarchTaps * Width, 8);
      weights.low += (ring.streams() ? -product : round * p.roundProducts) * Ring::kProductRows;
      const int end = product + p.stages[stage].products;
      ring.waitUntilFull();
      turns.wait();
      multiplyStage<Type, Ring::kProductRows>(p, sums, pixels, weights, product, end, turns);
      ring.markEmpty();
    }
  };
  startNextPlane();

  if (group == 1)
    turns.pass();
  ring.waitForFilter();
#pragma unroll 1
  for (March<General> march(p, share.rank); march.exists(); march.advance(p)) {
    epilogue.begin(march);
#pragma unroll 1
    for (int plane = 1 - MarchTaps; plane < march.planes; ++plane) {
#pragma unroll 1
      for (int round = 0; round < (General ? p.rounds : 1); ++round)
        runRound(round);
      // The planes before the first hold what the last march left, and are dropped.
      if (plane >= 0)
        epilogue.retire(sums, plane == march.planes - 1);
      startNextPlane();
    }
  }
  if (group == 0)
    turns.wait();
  epilogue.flush();
}

template <NormType Type, int MarchTaps, int Width, bool General, int Loaders>
__global__
__launch_bounds__(kProductThreads + Loaders * kGroupThreads,
                  1) void fusedConvolutionKernel(const __grid_constant__ WarpgroupParameters p) {
  extern __shared__ __align__(128) char shared[];
  const Share<General> share(p);
  const WarpgroupRing<MarchTaps, Width, General> ring(p, shared, p.filter(share.piece(p)));
  letNextKernelStart();
  if (!p.hasConstantWeights)
    awaitEarlierKernels();
  if (threadIdx.x == 0)
    ring.initialize(share.rank);
  loadBias(p.output, ring.bias(), share.slice, Width);
  __syncthreads();
  // The shuffle tells the compiler that a warp agrees on it.
  const int group = __shfl_sync(~0U, threadIdx.x / kGroupThreads, 0);
  constexpr bool kIsWide = Width == 64 || MarchTaps * Width == 96;
  constexpr int kProductRegisters = Loaders == 1                           ? 192
                                    : kIsWide && !(General && Width == 64) ? 152
                                                                           : 136;
  constexpr int kLoaderRegisters = Loaders == 1 ? 120 : 256 - kProductRegisters;
  if (group < kProductGroups) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kProductRegisters));
    awaitEarlierKernels();
    runProducts<Type, MarchTaps, Width>(p, ring, share, group);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLoaderRegisters));
    runLoader<Type>(p, ring, MarchTaps, share, group - kProductGroups, threadIdx.x % kGroupThreads);
  }
}

template <NormType Type, int MarchTaps, int Width, bool General> struct WarpgroupKernels {
  static auto get(const normtarget::ConvolutionTiling & /*tiling*/)
      -> void (*)(WarpgroupParameters) {
    if constexpr ((General || Width < normtarget::kMaxWidth) &&
                  kHasType<Type, MarchTaps, Width, General>)
      return &fusedConvolutionKernel<Type, MarchTaps, Width, General,
                                     normtarget::countWarpgroupLoaders({MarchTaps, Width})>;
    else
      return nullptr;
  }
};

template <bool General, bool Int8>
ProductLoop::Launcher prepareWarpgroups(const normtarget::ConvolutionTiling &tiling, NormType type,
                                        FusedParameters &parameters) {
  placePixels(parameters.output, tiling.tile, distanceToPixel);
  const bool isStack = tiling.tile == normtarget::Tile::Stack;
  WarpgroupParameters own{};
  own.toNextEight = tiling.isLine() ? 8 : tiling.rowPitch;
  own.toSecondHalf = tiling.isLine() ? 64 : isStack ? tiling.slots / normtarget::kStackPlanes : 8;
  own.toSecondGroup =
      tiling.tile == normtarget::Tile::Patch ? 8 * tiling.rowPitch : 2 * own.toSecondHalf;
  own.batch = tiling.batch;
  packOffsets(tiling, own.offsets);
  return launcherOf(findKernel<WarpgroupKernels, General, Int8>(type, tiling), tiling, own);
}

template <bool General, bool Int8> ProductLoop warpgroupLoop(normtarget::Variant variant) {
  return {"wgmma", WarpgroupSums<1, 32>::kWarps, variant.width, prepareWarpgroups<General, Int8>};
}

} // namespace normrt::cuda
