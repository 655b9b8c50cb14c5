#include "CUDA/FusedConvolution/Kernels.h"
#include "CUDA/Launch.cuh"

#include <algorithm>

namespace normrt::cuda {
namespace {

struct PackParameters {
  FilterForm form;
  normtiling::Variant variant;
  int elements, productCount, columnTaps;
  normtiling::Product products[normtiling::kMaxProducts];
};

/// Which of a slice's outputs a column computes: those of one thread are neighbours.
__device__ int outputOfColumn(int column, int width) {
  const int run = min(width, 32) / 4;
  return column / 32 * 32 + column % 8 / 2 * run + column % 32 / 8 * 2 + column % 2;
}

/// To [slice][product][chunk][output plane][column][channel].
__global__ void packKernel(const __grid_constant__ PackParameters p, const uint16_t *filter,
                           uint16_t *packed) {
  const int element = blockIdx.x * kBlockSize + threadIdx.x;
  if (element >= p.elements)
    return;
  int rest = element;
  auto peel = [&](int count) {
    const int digit = rest % count;
    rest /= count;
    return digit;
  };
  const FilterForm &form = p.form;
  const int inChunk = peel(normtiling::kChunkChannels), column = peel(p.variant.width);
  const int plane = peel(p.variant.marchTaps),
            depth = peel(2) * normtiling::kChunkChannels + inChunk;
  const normtiling::Product &product = p.products[peel(p.productCount)];

  const int channel = form.isNarrow ? depth % normtiling::kNarrowChannels : depth;
  const int columnTap = product.taps[2] + (form.isNarrow ? depth / normtiling::kNarrowChannels : 0);
  // The oldest output plane takes the last tap.
  const int marchTap = product.taps[0] + p.variant.marchTaps - 1 - plane;
  const int64_t input = product.firstChannel + channel;
  const int64_t wide = rest * p.variant.width + outputOfColumn(column, p.variant.width);
  const int64_t padded = roundUp(form.outputChannels, normtiling::kChunkChannels);
  const int64_t output = wide % padded, outputTap = wide / padded;

  const bool exists = channel < product.channels && columnTap < p.columnTaps &&
                      output < form.outputChannels && outputTap < (form.transposed ? form.taps : 1);
  const int64_t source =
      form.transposed
          ? (input * form.outputChannels + output) * form.taps + outputTap
          : (output * form.inputChannels + input) * form.taps + marchTap * form.tapStrides[0] +
                product.taps[1] * form.tapStrides[1] + columnTap * form.tapStrides[2];
  packed[element] = exists ? filter[source] : 0;
}

} // namespace

Kernel packFilter(const normtiling::ConvolutionTiling &tiling, const FilterForm &form) {
  PackParameters parameters{form, tiling.variant, tiling.slices * tiling.weightBytes / 2,
                            int(tiling.products.size()), int(tiling.axes[2].taps)};
  std::copy(tiling.products.begin(), tiling.products.end(), parameters.products);
  auto run = [=](const KernelArguments &arguments) {
    launch(packKernel, {ceilDiv(parameters.elements, kBlockSize)}, arguments.stream, parameters,
           static_cast<const uint16_t *>(arguments.inputs[0]),
           static_cast<uint16_t *>(arguments.outputs[0]));
  };
  return {"pack_filter", run};
}

} // namespace normrt::cuda
