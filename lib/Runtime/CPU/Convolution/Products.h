// The inner loops of the CPU's own convolution. Dispatch.h picks the instruction set.
#pragma once

#include "CPU/Convolution/Tile.h"

namespace normrt::cpu {

/// What the lanes of a vector stand for.
enum class Lanes : uint8_t {
  /// Output channels, which all multiply one input.
  Outputs,
  /// Channels of a depthwise convolution, each with an input of its own.
  Channels,
  /// Input channels, whose sums are added at the end. For too few outputs to fill a vector.
  Inputs,
  /// As Outputs, but in place of each float two int16 are multiplied, and an int32 is summed.
  Pairs,
};

/// The output channels that a strip's registers hold together.
struct ChannelBlock {
  /// For each pixel.
  int vectors;
  /// The channel of its first sum. It stores only those in [begin, end).
  int64_t first, begin, end;
  /// The channel at which it starts to read a run.
  int64_t firstInput;
  /// Where its part of the packed filter starts.
  int64_t weights;
};

struct Registers {
  int lanes, mostVectors;
};
Registers describeRegisters();

struct Factors {
  int64_t runLength;
  /// The bias may be null.
  const float *packedFilter, *bias;
  /// A pass of its own would cost ReLU several times what it computes. Not for Lanes::Inputs.
  bool rectifies;
};

/// Stores the sums of those blocks, one strip after the other.
void multiplyTile(Lanes lanes, const Tile &tile, std::span<const ChannelBlock> blocks,
                  const Factors &factors);

} // namespace normrt::cpu
