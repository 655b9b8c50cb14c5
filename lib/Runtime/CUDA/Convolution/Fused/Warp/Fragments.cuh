// Which sums each warp holds. Shared memory limits mma.sync, and a warp reads least of it if its
// share is nearly square. So a wide slice is divided between two teams of four warps, each warp
// with four strips of 16 pixels. A narrow one has one team of eight, with two strips each.
#pragma once

#include "CUDA/Convolution/Fused/Pipeline.cuh"
#include "CUDA/Launch.cuh"

namespace normrt::cuda {

inline constexpr int kStripPixels = 16;

NORM_HOST_DEVICE constexpr int countTeams(int width) { return width >= 32 ? 2 : 1; }

/// From a thread's first pixel to each of the others. A patch's strips are its rows, and a stack's
/// are pairs of rows.
inline TilePosition distanceInStrips(int pixel, normtarget::Tile tile) {
  if (tile == normtarget::Tile::Stack)
    return {pixel, 0};
  return tile == normtarget::Tile::Line ? TilePosition{0, pixel * 8}
                                        : TilePosition{pixel / 2, pixel % 2 * 8};
}

/// One thread's sums of `Planes` output planes, the oldest first. OutputTile.cuh says what it
/// needs.
template <int Planes, int Width, class Sum = float> struct WarpSums {
  using FloatPlane = WarpSums<1, Width>;
  static constexpr int kPlanes = Planes, kWidth = Width;
  static constexpr int kTeams = countTeams(Width), kTeamThreads = kProductThreads / kTeams;
  static constexpr int kTeamWidth = Width / kTeams, kWarps = kTeamThreads / kWarpSize;
  static constexpr int kStrips = normtarget::kTilePixels / kStripPixels / kWarps;
  static constexpr int kPixels = 2 * kStrips, kThreadsPerPixel = 4;
  static constexpr int kChannels = kTeamWidth / kThreadsPerPixel, kRun = kChannels;
  /// A band is eight columns.
  static constexpr int kBandsPerPlane = kTeamWidth / 8, kBands = Planes * kBandsPerPlane;

  /// Of the first team's band, in chunks from the start of the packed slice.
  __device__ __forceinline__ static int filterRow(int product, int chunk, int band) {
    return ((product * normtarget::kProductChunks + chunk) * Planes + band / kBandsPerPlane) *
               Width +
           band % kBandsPerPlane * 8;
  }

  __device__ __forceinline__ static int firstStrip(int thread) {
    return thread % kTeamThreads / kWarpSize * kStrips;
  }
  template <bool General>
  __device__ __forceinline__ static TilePosition firstPixel(int thread, normtarget::Tile tile) {
    const int strip = firstStrip(thread);
    if (General && tile == normtarget::Tile::Stack)
      return {strip % 4 * 2, thread % kWarpSize / 4, strip / 4};
    const bool isLine = tile == normtarget::Tile::Line;
    return {isLine ? 0 : strip, thread % kWarpSize / 4 + (isLine ? strip * kStripPixels : 0)};
  }
  __device__ __forceinline__ static int firstChannel(int thread, int /*run*/) {
    return thread / kTeamThreads * kTeamWidth + thread % 4 * kRun;
  }

  __device__ __forceinline__ Sum &at(int plane, int pixel, int channel) {
    return bands[plane * kBandsPerPlane + channel / 2][pixel / 2][pixel % 2 * 2 + channel % 2];
  }

  /// Adding `zero` moves a sum exactly here. The compiler makes plain moves early, and spills them.
  __device__ __forceinline__ void dropOldestPlane(Sum zero) {
#pragma unroll
    for (int band = 0; band < kBands - kBandsPerPlane; ++band) {
#pragma unroll
      for (int index = 0; index < 4 * kStrips; ++index)
        bands[band][index / 4][index % 4] =
            bands[band + kBandsPerPlane][index / 4][index % 4] + zero;
    }
  }

  Sum bands[kBands][kStrips][4]{};
};

} // namespace normrt::cuda
