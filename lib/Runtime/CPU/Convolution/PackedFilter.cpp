#include "CPU/Convolution/PackedFilter.h"

#include "CPU/Parallel.h"
#include "Ops/Ops.h"

#include <algorithm>

namespace normrt::cpu {

PackedFilter::PackedFilter(const ConvolutionWindow &window, const Tensor &filter, bool holdsPairs)
    : inputs(window.transposed ? filter.sizes[0] / window.groups : filter.sizes[1]),
      outputs(window.transposed ? filter.sizes[1] : filter.sizes[0] / window.groups),
      isTransposed(window.transposed), groups(window.groups) {
  for (const WindowAxis &axis : window.axes)
    taps *= axis.taps;
  if (inputs == 1 && outputs == 1 && groups >= registers.lanes) {
    lanes = Lanes::Channels;
    for (int64_t begin = 0; begin < groups; begin = blocks.back().end) {
      const auto vectors =
          int(std::clamp<int64_t>((groups - begin) / registers.lanes, 1, registers.mostVectors));
      // The last may overlap the one before, so as not to read past a pixel.
      const int64_t first = std::min(begin, groups - channelsOf(vectors));
      addBlock({vectors, first, begin, first + channelsOf(vectors), first});
    }
    return;
  }
  if (holdsPairs)
    lanes = Lanes::Pairs;
  else if (2 * outputs <= registers.lanes && inputs % registers.lanes == 0)
    lanes = Lanes::Inputs;
  for (int64_t begin = 0; begin < groups * outputs; begin = blocks.back().end) {
    const int64_t left = outputs - begin % outputs;
    const auto vectors =
        int(std::min<int64_t>(ceilDiv(left, channelsOf(1)), registers.mostVectors));
    addBlock({vectors, begin, begin, begin + std::min(left, channelsOf(vectors)),
              begin / outputs * inputs});
  }
}

int64_t PackedFilter::channelsOf(int vectors) const {
  return lanes == Lanes::Inputs ? vectors : vectors * registers.lanes;
}

void PackedFilter::addBlock(ChannelBlock block) {
  block.weights = floats;
  floats += taps * inputs * channelsOf(block.vectors);
  blocks.push_back(block);
}

/// As [tap][inputs / together][channel][together], where `together` inputs share a vector.
void PackedFilter::packBlock(const ChannelBlock &block, const float *filter, float *packed) const {
  const int64_t channels = channelsOf(block.vectors);
  const int64_t together = lanes == Lanes::Inputs ? registers.lanes : 1;
  std::fill_n(packed, taps * inputs * channels, 0);
  for (int64_t input = 0; input < inputs; ++input) {
    float *row = packed + input / together * together * channels + input % together;
    for (int64_t channel = block.begin; channel < block.end; ++channel) {
      const int64_t pair = isTransposed
                               ? (channel / outputs * inputs + input) * outputs + channel % outputs
                               : channel * inputs + input;
      for (int64_t tap = 0; tap < taps; ++tap)
        row[tap * inputs * channels + (channel - block.first) * together] =
            filter[pair * taps + tap];
    }
  }
}

Operand PackedFilter::pack(Recipe &recipe, const Operand &filter) const {
  auto run = [*this](const KernelArguments &arguments) {
    parallelFor(std::ssize(blocks), floats / std::ssize(blocks), [&](int64_t index) {
      packBlock(blocks[index], static_cast<const float *>(arguments.inputs[0]),
                static_cast<float *>(arguments.outputs[0]) + blocks[index].weights);
    });
  };
  return recipe.derive(
      {"pack_filter", run}, converted(recipe, filter, filter.tensor.withType(NORM_F32)),
      {NORM_F32, {floats}},
      join(int(lanes), isTransposed, ',', groups, ',', inputs, ',', outputs, ',', taps));
}

} // namespace normrt::cpu
