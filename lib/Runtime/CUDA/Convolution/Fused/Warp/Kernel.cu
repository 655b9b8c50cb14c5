// The product loop on mma.sync, for every GPU without wgmma. One block runs on each multiprocessor:
// eight warps multiply, and one or two groups of four load.
#include "CUDA/Convolution/Fused/Epilogue.cuh"
#include "CUDA/Convolution/Fused/Launching.cuh"
#include "CUDA/Convolution/Fused/Loader.cuh"
#include "CUDA/Convolution/Fused/Warp/FilterPages.cuh"
#include "CUDA/Convolution/Fused/Warp/FilterStream.cuh"
#include "CUDA/Convolution/Fused/Warp/Fragments.cuh"
#include "CUDA/Convolution/Fused/Warp/Instructions.cuh"

namespace normrt::cuda {
namespace {

using normtarget::kChunkBytes;

template <class Sums>
using Filter = std::conditional_t<kInstructionChunks == 2, FilterPages<Sums>, FilterStream<Sums>>;

struct WarpParameters : FusedParameters {
  int stripBytes;
  /// As in the tiling.
  int rowTaps, batch;
  /// For dropOldestPlane.
  float zero;
  /// From packOffsets. The loop reads one ahead.
  int offsets[normtarget::kMaxProducts + 1];
};

/// Adds to these bands `RowTaps` products whose pixels lie a strip apart, and so share their loads.
template <NormType Type, int RowTaps, int FirstBand, int EndBand, class Sums>
__device__ __forceinline__ void addProducts(Sums &sums, uint32_t pixels, int stripBytes,
                                            Filter<Sums> &filter, int product, int chunk) {
  PixelOperand strips[Sums::kStrips + RowTaps - 1];
#pragma unroll
  for (int tap = 0; tap < RowTaps; ++tap) {
#pragma unroll
    for (int strip = tap == 0 ? 0 : tap + Sums::kStrips - 1; strip < tap + Sums::kStrips; ++strip)
      strips[strip] = PixelOperand::load(pixels + strip * stripBytes);
    auto addBands = [&](int first, auto count) {
      const auto columns = filter.template take<RowTaps, count.value>(product + tap, chunk, first);
#pragma unroll
      for (int index = 0; index < count.value * Sums::kStrips; ++index) {
        const int band = index / Sums::kStrips, strip = index % Sums::kStrips;
        addWarpProduct<Type>(sums.bands[first + band][strip], strips[strip + tap],
                             columns.words + band * kInstructionChunks);
      }
    };
#pragma unroll
    for (int band = FirstBand; band + 1 < EndBand; band += 2)
      addBands(band, Int<2>());
    if constexpr ((EndBand - FirstBand) % 2 == 1)
      addBands(EndBand - 1, Int<1>());
  }
}

template <class Sums, class Ring>
constexpr bool kSharesRows = normtarget::sharesRows({Sums::kPlanes, Sums::kWidth}, Ring::kLoaders);
template <class Sums, int RowTaps>
constexpr int kRepeats = normtarget::countRepeats({Sums::kPlanes, Sums::kWidth}, RowTaps);

template <NormType Type, class Sums, class Ring> class Multiplier {
public:
  __device__ Multiplier(const WarpParameters &p, const Ring &ring, int slice, int group)
      : p(p), ring(ring), filter(p, ring.weights(), slice, group % Sums::kTeams) {
    this->ring.openForProducts(group);
  }

  __device__ __forceinline__ void run(int slice, int rank) {
    FusedEpilogue<Type, Sums> epilogue(p, ring.bias(), slice, rank, threadIdx.x);
    auto startNextPlane = [&] {
      sums.dropOldestPlane(p.zero);
      epilogue.startPlane(sums);
    };
    startNextPlane();
#pragma unroll 1
    for (March march(p, rank); march.exists(); march.advance(p)) {
      epilogue.begin(march);
#pragma unroll 1
      for (int plane = 1 - Sums::kPlanes; plane < march.planes; ++plane) {
        step(plane == 1 - Sums::kPlanes, plane == march.planes - 1);
        // The planes before the first hold what the last march left, and are dropped.
        if (plane >= 0)
          epilogue.retire(sums);
        startNextPlane();
      }
    }
    filter.close();
    ring.closeForProducts();
    epilogue.flushStatistics();
  }

private:
  /// The first step of a march feeds only its newest plane, and the last only its oldest.
  __device__ __forceinline__ void step(bool isFirst, bool isLast) {
    if constexpr (kSharesRows<Sums, Ring>) {
      constexpr int kAll = Sums::kBands, kOne = Sums::kBandsPerPlane;
      if (p.rowTaps == 3) {
        if (kOne < kAll && isFirst)
          return runStages<3, 1, kAll - kOne, kAll>();
        if (kOne < kAll && isLast)
          return runStages<3, 1, 0, kOne>();
        return runAllBands<3>();
      }
    }
    runAllBands<1>();
  }

  template <int RowTaps> __device__ __forceinline__ void runAllBands() {
    if (kRepeats<Sums, RowTaps> > 1 && p.batch > RowTaps)
      runStages<RowTaps, kRepeats<Sums, RowTaps>, 0, Sums::kBands>();
    else
      runStages<RowTaps, 1, 0, Sums::kBands>();
  }

  template <int RowTaps, int Repeats, int FirstBand, int EndBand>
  __device__ __forceinline__ void runStages() {
    const int lane = threadIdx.x % kWarpSize;
    const int ownPixel =
        Sums::firstStrip(threadIdx.x) * p.stripBytes + lane % kStripPixels * kChunkBytes;
    int nextOffsets = p.offsets[0];
    filter.template startStep<RowTaps, FirstBand, EndBand>();
#pragma unroll 1
    for (int stage = 0, product = 0; stage < p.stageCount; ++stage, ring.advance()) {
      const int end = product + p.stages[stage].products;
      const uint32_t pixels = ring.stage() + ownPixel;
      ring.waitUntilFull();
#pragma unroll 1
      do {
        filter.seek(product);
#pragma unroll
        for (int repeat = 0; repeat < Repeats; ++repeat) {
          const int offset = nextOffsets & 0xffff, toSecond = nextOffsets >> 16;
          nextOffsets = p.offsets[product += RowTaps];
#pragma unroll
          for (int chunk = 0; chunk < normtarget::kProductChunks; chunk += kInstructionChunks) {
            const int own = chunk + lane / kStripPixels % kInstructionChunks;
            addProducts<Type, RowTaps, FirstBand, EndBand>(
                sums, pixels + (offset + own * toSecond) * kChunkBytes, p.stripBytes, filter,
                repeat * RowTaps, chunk);
          }
        }
      } while (product < end);
      ring.markEmpty();
    }
  }

  const WarpParameters &p;
  Ring ring;
  Filter<Sums> filter;
  Sums sums;
};

template <NormType Type, int MarchTaps, int Width, int Loaders>
__global__
__launch_bounds__(kProductThreads + Loaders * kGroupThreads,
                  1) void warpConvolutionKernel(const __grid_constant__ WarpParameters p) {
  if constexpr (kHasWarpProduct<Type>) {
    extern __shared__ __align__(128) char shared[];
    using Sums = WarpSums<MarchTaps, Width>;
    WarpRing<Loaders> ring(p, shared);
    // Blocks that read the same pixels are neighbours, and meet in L2.
    int rank = blockIdx.x;
    const int slice = p.slices.peel(rank);
    letNextKernelStart();
    if (!p.hasConstantWeights)
      awaitEarlierKernels();
    Filter<Sums>::preload(p, shared, slice);
    loadBias(p.output, ring.bias(), slice, Width);
    if (threadIdx.x == 0)
      ring.initialize();
    __syncthreads();
    awaitEarlierKernels();
    // The shuffle tells the compiler that a warp agrees on it.
    const int group = __shfl_sync(~0U, threadIdx.x / kGroupThreads, 0);
    if (group < kProductGroups)
      return Multiplier<Type, Sums, WarpRing<Loaders>>(p, ring, slice, group).run(slice, rank);
    const int loader = Loaders == 1 ? 0 : group - kProductGroups;
    ring.openForLoads(loader);
    ring.closeForLoads(
        runLoader<Type>(p, ring, MarchTaps, rank, loader, threadIdx.x % kGroupThreads));
  }
}

template <NormType Type, int MarchTaps, int Width> struct WarpKernels {
  static auto get(const normtarget::ConvolutionTiling &tiling) {
    constexpr int kFewest = normtarget::countWarpLoaders({MarchTaps, Width}, false),
                  kMost = normtarget::countWarpLoaders({MarchTaps, Width}, true);
    return tiling.loaders == kFewest ? &warpConvolutionKernel<Type, MarchTaps, Width, kFewest>
                                     : &warpConvolutionKernel<Type, MarchTaps, Width, kMost>;
  }
};

ProductLoop::Launcher prepareWarps(const normtarget::ConvolutionTiling &tiling, NormType type,
                                   FusedParameters &parameters) {
  placePixels(parameters.output, tiling.isLine, distanceInStrips);
  WarpParameters own{};
  own.stripBytes = (tiling.isLine ? kStripPixels : tiling.rowPitch) * kChunkBytes;
  own.rowTaps = tiling.rowTaps;
  own.batch = tiling.batch;
  packOffsets(tiling, own.offsets);
  return launcherOf(findKernel<WarpKernels>(type, tiling), tiling, own);
}

} // namespace

ProductLoop warpLoop(normtarget::Variant variant) {
  const int teams = countTeams(variant.width);
  return {"mma", kProductThreads / kWarpSize / teams, variant.width / teams, prepareWarps};
}

} // namespace normrt::cuda
