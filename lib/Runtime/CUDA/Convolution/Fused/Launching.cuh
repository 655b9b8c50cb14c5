// What the host does alike for every product loop.
#pragma once

#include "CUDA/Convolution/Fused/Pipeline.cuh"
#include "CUDA/Launch.cuh"

#include <algorithm>

namespace normrt::cuda {

/// `distance` leads from a thread's first pixel to each of the others.
inline void placePixels(FusedParameters::Output &output, normtarget::Tile tile,
                        TilePosition (*distance)(int pixel, normtarget::Tile tile)) {
  for (int pixel = 0; pixel < int(std::size(output.pixels)); ++pixel) {
    const TilePosition at = distance(pixel, tile);
    output.pixels[pixel] = {at, at.plane * output.stepBytes[0] + at.row * output.stepBytes[1] +
                                    at.column * output.stepBytes[2]};
  }
}

/// Each product's offset, with its way to the second chunk in the upper half.
inline void packOffsets(const normtarget::ConvolutionTiling &tiling, int *offsets) {
  std::transform(tiling.products.begin(), tiling.products.end(), offsets,
                 [](const normtarget::Product &product) {
                   return product.offset | product.toSecondChunk << 16;
                 });
}

/// `Kernels<Type, MarchTaps, Width, General>::get(tiling)` is a loop's kernel for those.
template <template <NormType, int, int, bool> class Kernels, bool General, bool Int8,
          size_t Index = 0>
auto findKernel(NormType type, const normtarget::ConvolutionTiling &tiling) {
  const normtarget::Variant wanted = tiling.variant;
  constexpr normtarget::Variant kVariant = normtarget::kVariants[Index];
  if constexpr (Index + 1 < std::size(normtarget::kVariants)) {
    if (wanted.marchTaps != kVariant.marchTaps || wanted.width != kVariant.width)
      return findKernel<Kernels, General, Int8, Index + 1>(type, tiling);
  }
  if constexpr (Int8)
    return Kernels<NORM_I8, kVariant.marchTaps, kVariant.width, General>::get(tiling);
  else
    return type == NORM_F16
               ? Kernels<NORM_F16, kVariant.marchTaps, kVariant.width, General>::get(tiling)
               : Kernels<NORM_BF16, kVariant.marchTaps, kVariant.width, General>::get(tiling);
}

template <NormType Type, int MarchTaps, int Width, bool General>
inline constexpr bool kHasType =
    Type != NORM_I8 || normtarget::hasInt8Kernel({MarchTaps, Width}, General);

/// `own` has the parameters that the loop adds to the common ones.
template <class Parameters>
ProductLoop::Launcher launcherOf(void (*kernel)(Parameters),
                                 const normtarget::ConvolutionTiling &tiling,
                                 const Parameters &own) {
  allowLargeSharedMemory(kernel);
  const LaunchShape shape{tiling.blocks(), kProductThreads + tiling.loaders * kGroupThreads,
                          size_t(tiling.sharedBytes())};
  return [=](const FusedParameters &bound, void *stream) {
    Parameters all = own;
    static_cast<FusedParameters &>(all) = bound;
    launch(kernel, shape.early(), stream, all);
  };
}

} // namespace normrt::cuda
