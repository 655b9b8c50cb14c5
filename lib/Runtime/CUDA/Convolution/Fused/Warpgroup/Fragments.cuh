// Where wgmma leaves each sum. Two groups of four warps each have 128 pixels of the tile, in two
// halves. Thread t of a warp w gets, in a half's sums[4 * j + 2 * r + e], column
// 8 * j + 2 * (t % 4) + e of pixel 16 * w + 8 * r + t / 4.
#pragma once

#include "CUDA/Convolution/Fused/Pipeline.cuh"
#include "CUDA/Launch.cuh"

namespace normrt::cuda {

/// From a thread's first pixel to each of its four.
inline TilePosition distanceToPixel(int pixel, normtarget::Tile tile) {
  if (tile == normtarget::Tile::Stack)
    return {pixel % 2, 0, pixel / 2};
  return tile == normtarget::Tile::Line ? TilePosition{0, pixel / 2 * 64 + pixel % 2 * 8}
                                        : TilePosition{pixel % 2, pixel / 2 * 8};
}

/// One thread's sums of `Planes` output planes, the oldest first. OutputTile.cuh says what it
/// needs.
template <int Planes, int Width, class Sum = float> struct WarpgroupSums {
  using FloatPlane = WarpgroupSums<1, Width>;
  static constexpr int kPlanes = Planes, kWidth = Width, kWarps = 4 * kProductGroups;
  static constexpr int kPixels = 4, kThreadsPerPixel = 4;
  static constexpr int kChannels = Width / kThreadsPerPixel, kRun = kChannels < 8 ? kChannels : 8;
  static constexpr int kCount = Planes * Width / 2;

  template <bool General>
  __device__ __forceinline__ static TilePosition firstPixel(int thread, normtarget::Tile tile) {
    const int warp = thread / kWarpSize, inGroup = thread % kWarpSize / 4;
    if (General && tile == normtarget::Tile::Stack)
      return {warp % 4 * 2, inGroup, warp / 4 * 2};
    const bool isLine = tile == normtarget::Tile::Line;
    return {isLine ? 0 : 2 * warp, inGroup + (isLine ? warp / 4 * 128 + warp % 4 * 16 : 0)};
  }
  __device__ __forceinline__ static int firstChannel(int thread, int run) {
    return run * 32 + thread % 4 * kRun;
  }

  __device__ __forceinline__ Sum &at(int plane, int pixel, int channel) {
    return halves[pixel / 2][plane * Width / 2 + channel / 2 * 4 + pixel % 2 * 2 + channel % 2];
  }

  /// Adding `zero` moves a sum exactly here. The compiler makes plain moves early, and spills them.
  __device__ __forceinline__ void dropOldestPlane(Sum zero) {
#pragma unroll
    for (auto &half : halves) {
#pragma unroll
      for (int index = 0; index < kCount - Width / 2; ++index)
        half[index] = half[index + Width / 2] + zero;
    }
  }

  Sum halves[2][kCount]{};
};

} // namespace normrt::cuda
