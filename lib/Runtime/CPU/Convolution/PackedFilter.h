// Cuts a convolution's output channels into blocks, and lays out its filter as they read it.
#pragma once

#include "CPU/Convolution/Products.h"
#include "Core/Recipe.h"

namespace normrt::cpu {

class PackedFilter {
public:
  PackedFilter(const ConvolutionWindow &window, const Tensor &filter, bool holdsPairs = false);

  /// For a constant filter that is done once.
  Operand pack(Recipe &recipe, const Operand &filter) const;

  /// Of one group.
  int64_t inputs, outputs;
  int64_t taps = 1;
  Lanes lanes = Lanes::Outputs;
  std::vector<ChannelBlock> blocks;

private:
  int64_t channelsOf(int vectors) const;
  void addBlock(ChannelBlock block);
  void packBlock(const ChannelBlock &block, const float *filter, float *packed) const;

  bool isTransposed;
  int64_t groups, floats = 0;
  Registers registers = describeRegisters();
};

} // namespace normrt::cpu
