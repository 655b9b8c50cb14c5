// The product loop on mma.sync, for every GPU without wgmma. One block runs on each multiprocessor:
// eight warps multiply, and one or two groups of four load.
#pragma once

#include "CUDA/Convolution/Fused/Epilogue.cuh"
#include "CUDA/Convolution/Fused/Launching.cuh"
#include "CUDA/Convolution/Fused/Loader.cuh"
#include "CUDA/Convolution/Fused/Warp/FilterPages.cuh"
#include "CUDA/Convolution/Fused/Warp/FilterStream.cuh"
#include "CUDA/Convolution/Fused/Warp/Fragments.cuh"
#include "CUDA/WarpProduct.cuh"

namespace normrt::cuda {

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

template <NormType Type, class Sums, class Ring, bool General> class Multiplier {
public:
  __device__ Multiplier(const WarpParameters &p, const Ring &ring, int piece, int group)
      : p(p), ring(ring), filter(p, ring.weights(), piece, group % Sums::kTeams) {
    this->ring.openForProducts(group);
  }

  __device__ __forceinline__ void run(const Share<General> &share) {
    EpilogueOf<Type, Sums, General> epilogue(p, ring.bias(), share);
    auto startNextPlane = [&] {
      sums.dropOldestPlane(SumOf<Type>(p.zero));
      epilogue.startPlane(sums);
    };
    startNextPlane();
#pragma unroll 1
    for (March<General> march(p, share.rank); march.exists(); march.advance(p)) {
      epilogue.begin(march);
#pragma unroll 1
      for (int plane = 1 - Sums::kPlanes; plane < march.planes; ++plane) {
        step(plane == 1 - Sums::kPlanes, plane == march.planes - 1);
        // The planes before the first hold what the last march left, and are dropped.
        if (plane >= 0)
          epilogue.retire(sums, plane == march.planes - 1);
        startNextPlane();
      }
    }
    filter.close();
    ring.closeForProducts();
    epilogue.flush();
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

  /// In bytes from the start of a stage: the pixel whose address this thread gives to ldmatrix.
  __device__ __forceinline__ int findOwnPixel() const {
    const int strip = Sums::firstStrip(threadIdx.x), pixel = threadIdx.x % kStripPixels;
    if (General && p.tile == normtarget::Tile::Stack)
      return ((strip / 4 * p.stackedRows.value + strip % 4 * 2 + pixel / 8) * p.rowPitch.value +
              pixel % 8) *
             kChunkBytes;
    return strip * p.stripBytes + pixel * kChunkBytes;
  }

  template <int RowTaps, int Repeats, int FirstBand, int EndBand>
  __device__ __forceinline__ void runStages() {
    const int ownPixel = findOwnPixel();
    filter.template startStep<RowTaps, FirstBand, EndBand>();
#pragma unroll 1
    for (int round = 0; round < (General ? p.rounds : 1); ++round)
      runRound<RowTaps, Repeats, FirstBand, EndBand>(ownPixel, round * p.roundProducts);
  }

  template <int RowTaps, int Repeats, int FirstBand, int EndBand>
  __device__ __forceinline__ void runRound(int ownPixel, int earlierProducts) {
    const int lane = threadIdx.x % kWarpSize;
    int nextOffsets = p.offsets[0];
#pragma unroll 1
    for (int stage = 0, product = 0; stage < p.stageCount.value; ++stage, ring.advance()) {
      const int end = product + p.stages[stage].products;
      const uint32_t pixels = ring.stage() + ownPixel;
      ring.waitUntilFull();
#pragma unroll 1
      do {
        filter.seek(earlierProducts + product);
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

template <NormType Type, int MarchTaps, int Width, bool General, int Loaders>
__global__
__launch_bounds__(kProductThreads + Loaders * kGroupThreads,
                  1) void warpConvolutionKernel(const __grid_constant__ WarpParameters p) {
  if constexpr (kHasWarpProduct<Type>) {
    extern __shared__ __align__(128) char shared[];
    using Sums = WarpSums<MarchTaps, Width, SumOf<Type>>;
    WarpRing<Loaders> ring(p, shared);
    const Share<General> share(p);
    letNextKernelStart();
    if (!p.hasConstantWeights)
      awaitEarlierKernels();
    Filter<Sums>::preload(p, shared, share.piece(p));
    loadBias(p.output, ring.bias(), share.slice, Width);
    if (threadIdx.x == 0)
      ring.initialize();
    __syncthreads();
    awaitEarlierKernels();
    // The shuffle tells the compiler that a warp agrees on it.
    const int group = __shfl_sync(~0U, threadIdx.x / kGroupThreads, 0);
    if (group < kProductGroups)
      return Multiplier<Type, Sums, WarpRing<Loaders>, General>(p, ring, share.piece(p), group)
          .run(share);
    const int loader = Loaders == 1 ? 0 : group - kProductGroups;
    ring.openForLoads(loader);
    ring.closeForLoads(
        runLoader<Type>(p, ring, MarchTaps, share, loader, threadIdx.x % kGroupThreads));
  }
}

template <NormType Type, int MarchTaps, int Width, bool General> struct WarpKernels {
  static auto get(const normtarget::ConvolutionTiling &tiling) -> void (*)(WarpParameters) {
    constexpr int kFewest = normtarget::countWarpLoaders({MarchTaps, Width}, false),
                  kMost = normtarget::countWarpLoaders({MarchTaps, Width}, true);
    if constexpr (Width < normtarget::kMaxWidth && kHasType<Type, MarchTaps, Width, General>)
      return tiling.loaders == kFewest
                 ? &warpConvolutionKernel<Type, MarchTaps, Width, General, kFewest>
                 : &warpConvolutionKernel<Type, MarchTaps, Width, General, kMost>;
    else
      return nullptr;
  }
};

template <bool General, bool Int8>
ProductLoop::Launcher prepareWarps(const normtarget::ConvolutionTiling &tiling, NormType type,
                                   FusedParameters &parameters) {
  placePixels(parameters.output, tiling.tile, distanceInStrips);
  const int stripRows = tiling.tile == normtarget::Tile::Stack ? 2 : 1;
  WarpParameters own{};
  own.stripBytes = (tiling.isLine() ? kStripPixels : stripRows * tiling.rowPitch) * kChunkBytes;
  own.rowTaps = tiling.rowTaps;
  own.batch = tiling.batch;
  packOffsets(tiling, own.offsets);
  return launcherOf(findKernel<WarpKernels, General, Int8>(type, tiling), tiling, own);
}

template <bool General, bool Int8> ProductLoop warpLoop(normtarget::Variant variant) {
  const int teams = countTeams(variant.width);
  return {"mma", kProductThreads / kWarpSize / teams, variant.width / teams,
          prepareWarps<General, Int8>};
}

} // namespace normrt::cuda
