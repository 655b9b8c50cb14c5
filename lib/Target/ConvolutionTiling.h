// How the fused convolution kernel divides its work.
//
// A block computes one slice of the output's channels, and marches a tile of 256 pixels along
// one axis. Each step loads a few stages, each up to four chunks of one plane with its halo, runs
// the products of each stage, and retires one plane of the output.
//
// The kernel has a lean form, for the large and narrow layers in which every register counts, and a
// general one. That repeats its list of stages in rounds, so that any number of channels fits, and
// may leave some of the rounds to other blocks.
#pragma once

#include "Target/ConvolutionShape.h"
#include "Target/Gpu.h"

#include <string>

namespace normtarget {

inline constexpr int kTilePixels = 256, kPatchSide = 16, kStackSide = 8, kStackPlanes = 4;
/// A stage is stored as [chunk][slot], and a product is two chunks deep.
///
/// A narrow source has one chunk for each slot, whose halves are two neighbouring pixels. For an
/// odd number of taps, a second chunk has the first pixel alone: a weight of zero would not keep a
/// NaN beside the window out of the sum.
///
/// In int8 the four chunks that a stage loads become two, which is one product.
inline constexpr int kStageChunks = 4, kProductChunks = 2;
/// The output's channels are padded to a multiple of this.
inline constexpr int kOutputLanes = 8;
/// Of one round.
inline constexpr int kMaxStages = 48, kMaxProducts = 176;
constexpr int mostSlots(bool isGeneral) { return isGeneral ? 416 : 352; }
/// More stages would shrink L1, which limits the loads in flight.
inline constexpr int kMaxRing = 4;
inline constexpr int kMaxTables = 32;
constexpr int bytesOfTable(bool isGeneral) { return isGeneral ? 2048 : 1536; }
/// Barriers and the slice's bias, at the start of shared memory.
inline constexpr int kBarrierBytes = 128, kHeaderBytes = 640;

/// One of the compiled kernels. Its products are marchTaps * width wide: with few output channels
/// the tensor cores would wait for shared memory, so one input plane feeds several output planes.
struct Variant {
  int marchTaps, width;
};
/// Only wgmma's general kernel has the registers for that width.
inline constexpr int kMaxWidth = 128;
inline constexpr Variant kVariants[]{{3, 32}, {3, 16}, {1, 64},       {1, 32},
                                     {9, 8},  {7, 8},  {1, kMaxWidth}};

constexpr bool hasInt8Kernel(Variant variant, bool isGeneral) {
  return variant.width >= 32 && (isGeneral || variant.marchTaps * variant.width > 32);
}
/// Whether its epilogue can find the extremes of an output in f16.
constexpr bool canFindExtremes(int width) { return width >= 32; }

/// A patch has 16 rows. Lines march down the height. A stack is 8 by 8 in each of four planes, for
/// the small levels of a volume, and does not march.
enum class Tile : uint8_t { Patch, Line, Stack };

/// The groups of warps that load. With mma.sync all warps have the same number of registers, so
/// many sums leave room for only one.
constexpr int countWarpgroupLoaders(Variant variant) { return variant.width < kMaxWidth ? 2 : 1; }
constexpr int countWarpLoaders(Variant variant, bool isBoundByLoads) {
  const int width = variant.marchTaps * variant.width;
  return width <= 48 || (width == 64 && isBoundByLoads) ? 2 : 1;
}
/// Whether mma.sync's kernel has the code, and the registers, for three taps that share rows.
constexpr bool sharesRows(Variant variant, int loaders) {
  return variant.marchTaps <= 3 && (variant.width < 64 || loaders == 1);
}
/// How often it unrolls those three, or else a lone product. More would spill registers.
constexpr int countRepeats(Variant variant, int rowTaps) {
  if (rowTaps == 1)
    return 2;
  return variant.marchTaps * variant.width <= 32 ? 3 : 1;
}
inline constexpr int kMaxPageBytes = 28 << 10;

struct Stage {
  int source, firstChunk, chunks;
  /// From the window's start, in the input. A stride splits rows and columns into phases, so that
  /// neighbouring outputs still read neighbouring slots.
  int plane, rowPhase, columnPhase;
  /// Stages with the same source and phases find their pixels in the same table.
  int table;
  int firstProduct, products;
};

struct Product {
  /// Of the first output's operand, in chunks from the start of the stage, and from its first half
  /// to its second.
  int16_t offset, toSecondChunk;
  int16_t taps[3];
  /// Among the filter's input channels, in the first round: its first, how many its source has from
  /// there on, and how far each round moves it.
  int16_t firstChannel, channelsLeft, roundChannels;
};

struct ConvolutionTiling {
  /// wgmma, or else mma.sync.
  bool usesWarpgroups;
  bool isGeneral;
  Variant variant;
  Tile tile;
  /// March, row and column. A pointwise convolution in lines has whole planes in the last.
  std::array<ConvolutionShape::Axis, 3> axes;
  int tileRows, tileColumns;
  /// In slots: a row of a stage, a stage, and from a chunk to the next, or 0 if there is one.
  int rowPitch, slots, chunkPitch;
  /// Stages that shared memory holds at once.
  int ring;
  /// Each group of loaders has its own copy of each table.
  int loaders, tables, tableBytes;
  int stageBytes;
  /// A block's share of the filter, and as much of it as shared memory holds in one piece. wgmma's
  /// loop streams it through a page for each stage of the ring. mma.sync's has two pages, or
  /// without asynchronous copies none.
  int weightBytes, pageBytes;
  /// So many neighbouring products share their loads of pixels, each a row further down: 3 or 1.
  int rowTaps;
  /// The products that the loop has unrolled. Stages and pages hold whole batches.
  int batch;
  /// Of the first round. Each later one reads each source this many chunks further on.
  std::vector<Stage> stages;
  std::vector<Product> products;
  std::array<int, 2> roundChunks;
  /// A block runs `rounds` of them. With several parts it stores sums, which another kernel adds.
  int rounds = 1, parts = 1;

  /// A unit is one plane of one tile. Each block takes a run of them, for one part of one slice.
  int64_t stacks = 1, tilesDown, tilesAcross, units, unitsPerBlock;
  int slices, blocksPerSlice;
  double microseconds;

  bool isLine() const { return tile == Tile::Line; }
  /// The planes of a tile that follow each other.
  int64_t marchPlanes() const { return tile == Tile::Stack ? 1 : axes[0].positions; }
  int64_t blocks() const { return int64_t{slices} * parts * blocksPerSlice; }
  /// Such as "3,32,patch" or "1,64,stack,split,5".
  std::string name() const;
  bool streamsFilter() const { return pageBytes < weightBytes; }
  int pages() const { return !streamsFilter() ? 1 : usesWarpgroups ? ring : 2; }
  int stagesOffset() const { return kHeaderBytes + pages() * pageBytes; }
  int tablesOffset() const { return stagesOffset() + ring * stageBytes; }
  int sharedBytes() const { return tablesOffset() + loaders * tables * tableBytes; }
};

/// The ways to run the shape, the fastest first. The kernel reads and writes any float type in
/// linear layout, and sums statistics unless it is transposed or writes linear layout.
std::vector<ConvolutionTiling> tileConvolution(const Gpu &gpu, const ConvolutionShape &shape);

} // namespace normtarget
