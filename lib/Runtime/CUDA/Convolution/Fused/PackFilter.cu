#include "CUDA/Convolution/Fused/Kernels.h"
#include "CUDA/Launch.cuh"

#include <algorithm>

namespace normrt::cuda {
namespace {

struct PackParameters {
  FilterForm form;
  normtarget::Variant variant;
  int elements, productCount, rounds, columnTaps;
  uint8_t channelOfColumn[normtarget::kMaxWidth];
  normtarget::Product products[normtarget::kMaxProducts];
};

/// Both instructions give a thread two neighbouring columns in every eight. The filter's columns
/// are so ordered that its share of each 32 is a run of neighbouring channels. This is the channel
/// of the slice that a column then computes.
int channelOfColumn(int column, int warpWidth) {
  const int span = std::min(warpWidth, 32);
  return column / span * span + column % 8 / 2 * (span / 4) + column % span / 8 * 2 + column % 2;
}

/// To [slice][round][product][chunk][output plane][column][channel].
template <class Element>
__global__ void packKernel(const __grid_constant__ PackParameters p, const void *given,
                           void *packed) {
  const auto *filter = static_cast<const Element *>(given);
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
  const int chunkChannels = normtarget::kChunkBytes / sizeof *filter, narrow = chunkChannels / 2;
  const int inChunk = peel(chunkChannels), column = peel(p.variant.width);
  const int plane = peel(p.variant.marchTaps),
            depth = peel(normtarget::kProductChunks) * chunkChannels + inChunk;
  const normtarget::Product &product = p.products[peel(p.productCount)];
  const int earlier = peel(p.rounds) * product.roundChannels;

  const int channel = form.isNarrow ? depth % narrow : depth;
  const int columnTap = product.taps[2] + (form.isNarrow ? depth / narrow : 0);
  // The oldest output plane takes the last tap.
  const int marchTap = product.taps[0] + p.variant.marchTaps - 1 - plane;
  const int64_t input = product.firstChannel + earlier + channel;
  const int64_t wide = rest * p.variant.width + p.channelOfColumn[column];
  const int64_t padded = roundUp(form.outputChannels, normtarget::kOutputLanes);
  const int64_t output = wide % padded, outputTap = wide / padded;

  const bool exists = earlier + channel < product.channelsLeft && columnTap < p.columnTaps &&
                      output < form.outputChannels && outputTap < (form.transposed ? form.taps : 1);
  const int64_t tap = marchTap * form.tapStrides[0] + product.taps[1] * form.tapStrides[1] +
                      columnTap * form.tapStrides[2];
  const int64_t source = form.transposed || form.spreads
                             ? (input * form.outputChannels + output) * form.taps +
                                   (form.spreads ? form.taps - 1 - tap : outputTap)
                             : (output * form.inputChannels + input) * form.taps + tap;
  static_cast<Element *>(packed)[element] = exists ? filter[source] : 0;
}

/// A warp for each column.
__global__ void sumKernel(const __grid_constant__ FilterForm form, int32_t factor,
                          const int8_t *filter, int32_t *sums) {
  const int64_t count = blockIdx.x < form.outputChannels ? form.inputChannels * form.taps : 0;
  int32_t sum = 0;
  for (int64_t index = threadIdx.x; index < count; index += kWarpSize)
    sum += filter[blockIdx.x * count + index];
  for (int distance = 1; distance < kWarpSize; distance *= 2)
    sum += __shfl_xor_sync(~0U, sum, distance);
  if (threadIdx.x == 0)
    sums[blockIdx.x] = sum * factor;
}

} // namespace

Kernel packFilter(const normtarget::ConvolutionTiling &tiling, const ProductLoop &loop,
                  const FilterForm &form) {
  PackParameters parameters{form,
                            tiling.variant,
                            tiling.slices * tiling.parts * tiling.weightBytes /
                                int(elementBytes(form.type)),
                            int(tiling.products.size()),
                            tiling.parts * tiling.rounds,
                            int(tiling.axes[2].taps)};
  for (int column = 0; column < tiling.variant.width; ++column)
    parameters.channelOfColumn[column] = channelOfColumn(column, loop.warpWidth);
  std::copy(tiling.products.begin(), tiling.products.end(), parameters.products);
  auto run = [=](const KernelArguments &arguments) {
    launch(form.type == NORM_I8 ? packKernel<uint8_t> : packKernel<uint16_t>,
           {ceilDiv(parameters.elements, kBlockSize)}, arguments.stream, parameters,
           arguments.inputs[0], arguments.outputs[0]);
  };
  return {"pack_filter", run};
}

Kernel sumWeights(const FilterForm &form, int32_t factor, int columns) {
  return {"sum_weights", [=](const KernelArguments &arguments) {
            launch(sumKernel, {columns, kWarpSize}, arguments.stream, form, factor,
                   static_cast<const int8_t *>(arguments.inputs[0]),
                   static_cast<int32_t *>(arguments.outputs[0]));
          }};
}

} // namespace normrt::cuda
