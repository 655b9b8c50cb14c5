// The kernels of a fused convolution. Target/ConvolutionTiling.h says how the work is divided.
//
// The loader and the epilogue here serve any product loop. Only the loop, in a folder of its own,
// knows its instructions and where they leave each sum.
#pragma once

#include "CUDA/Divisor.h"
#include "CUDA/Extremes.h"
#include "Target/ConvolutionTiling.h"

namespace normrt::cuda {

/// In a tile.
struct TilePosition {
  int row, column, plane = 0;
};

/// A warp's statistics of one channel of one sample. `spread` sums squared distances from the mean.
struct alignas(16) PartialStatistics {
  float count, mean, spread;
};

/// Axes are march, row and column.
struct FusedParameters {
  struct Axis {
    /// The input's size is after upsampling.
    int positions, inputSize, stride, before;
  };
  struct Source {
    const char *data;
    /// Null, or a ChannelAffine for each channel of each sample.
    const float *coefficients;
    /// Null, or added after the norm. What the activation makes of that is stored in `sum`. Both
    /// are laid out as the source is.
    const char *residual;
    char *sum;
    int64_t sampleBytes, planeBytes, channelBytes;
    int pixelBytes, chunkBytes, depth, height, width, channels, chunks, roundChunks;
    NormType type;
    /// Otherwise its activation is a leaky relu.
    bool hasSilu;
    float slope;
    SmallDivisor upsampling[3];
  };
  struct Output {
    char *data;
    NormType type;
    /// Otherwise it has channels last, and in the lean kernel the products' type. The parts of a
    /// split are f32, in blocks of four channels.
    bool isLinear;
    int channels;
    /// Whether every column of every slice is a channel, and whether the convolution is transposed.
    bool fillsSlices, hasTaps;
    /// A transposed convolution's taps lie between the positions.
    int64_t partBytes, sampleBytes, channelBytes, stepBytes[3], tapBytes[3];
    SmallDivisor paddedChannels, taps[3];
    /// A thread's, from its first. The product loop fills them in.
    struct Pixel {
      TilePosition at;
      int64_t bytes;
    } pixels[8];
    Activation activation;
    /// Null, or laid out as the output is.
    const char *residual;
    /// The general kernel's activations are leaky relus: one before the residual, and one after.
    float slope, finalSlope;
    const void *bias;
    NormType biasType;
    /// Null, or [channel][rank + sample][warp].
    PartialStatistics *statistics;
    int statisticsPitch;
    /// Null, or the same for each column.
    Extremes *extremes;
    /// In int8, for each column: value = (sum + offset) * scale + bias. Offsets may be null.
    const int32_t *offsets;
    const float *scales;
    int scalesPitch;
    /// Of codes, which may lie in blocks of 32 channels with a gap between them.
    Encoding encoding;
    int64_t blockGapBytes;
  };

  Axis axes[3];
  bool hasConstantWeights, reflects, isNarrow;
  /// Whether upsampling inserts zeros.
  bool spreads;
  /// Four codes that stand for zero.
  uint32_t zeroCodes;
  normtarget::Tile tile;
  SmallDivisor slices, parts, depth, tilesAcross, tilesDown, stacks, rowPitch, stackedRows;
  SmallDivisor stageCount;
  int marchTaps, rounds, roundProducts, units, unitsPerBlock, tileRows, tileColumns;
  int slots, chunkPitch, ring, stagesOffset, stageBytes, tablesOffset, tableBytes;
  int weightBytes, pageBytes;
  /// How far ahead a loader fetches to L2, or 0.
  int planesAhead;
  const char *weights;
  Source sources[NORM_MAX_SOURCES];
  Output output;
  normtarget::Stage stages[normtarget::kMaxStages];

  NORM_HOST_DEVICE const char *filter(int piece) const {
    return weights + int64_t{piece} * weightBytes;
  }
  NORM_HOST_DEVICE bool streamsFilter() const { return pageBytes < weightBytes; }
};

/// What the host needs of a product loop.
struct ProductLoop {
  using Launcher = std::function<void(const FusedParameters &, void *stream)>;

  /// Of its instruction.
  const char *name;
  /// Those that hold sums of the same channel, and so partial statistics.
  int warps;
  /// The columns of a plane that one warp holds.
  int warpWidth;
  /// Completes the parameters. `type` is the products'.
  Launcher (*prepare)(const normtarget::ConvolutionTiling &tiling, NormType type,
                      FusedParameters &parameters);
};

/// On wgmma, and on mma.sync. Each is compiled in several files.
template <bool General, bool Int8> ProductLoop warpgroupLoop(normtarget::Variant variant);
template <bool General, bool Int8> ProductLoop warpLoop(normtarget::Variant variant);

/// What the loader reads and the epilogue stores, beside products of this type.
NORM_HOST_DEVICE constexpr NormType halfTypeOf(NormType type) {
  return type == NORM_I8 ? NORM_F16 : type;
}
template <NormType Type> using SumOf = std::conditional_t<Type == NORM_I8, int32_t, float>;

/// Follows the packed filter, for a loop that reads ahead: two of the widest products.
inline constexpr int kFilterSlackBytes = 6 << 10;

/// Orders a filter as the products read it. The steps of its taps follow the tiling's axes.
struct FilterForm {
  NormType type;
  bool transposed, spreads, isNarrow;
  int64_t inputChannels, outputChannels, taps, tapStrides[3];
};
Kernel packFilter(const normtarget::ConvolutionTiling &tiling, const ProductLoop &loop,
                  const FilterForm &form);

/// From a linear int8 filter to each channel's sum of weights, times `factor`, and then to zeros.
Kernel sumWeights(const FilterForm &form, int32_t factor, int columns);

/// The entries for each channel among the partial statistics.
inline int statisticsPitch(const normtarget::ConvolutionTiling &tiling, const ProductLoop &loop,
                           int64_t batch) {
  return int((tiling.blocksPerSlice + batch - 1) * loop.warps);
}
/// From the partial statistics, the scale and the bias to the coefficients. With `pieces`, also
/// from the partial extremes to the extremes.
Kernel mergeStatistics(const normtarget::ConvolutionTiling &tiling, const ProductLoop &loop,
                       const InstanceNormProblem &problem,
                       const std::optional<ExtremesPieces> &pieces);

/// What is left of an epilogue after the parts of a split. The output is channel-last.
struct SplitProblem {
  int parts, channels, paddedChannels, plane;
  int64_t batch, outputPitch;
  NormType type, biasType;
  bool hasBias, hasResidual, findsExtremes;
  float slope, finalSlope;
  /// Of an instance norm, whose groups are single channels.
  bool hasStatistics;
  NormType normScaleType, normBiasType;
  float epsilon;
};
/// The inputs are the parts, and as far as there are any the bias, a dense residual, and the norm's
/// scale and bias. The outputs are those of the convolution.
Kernel addParts(const SplitProblem &problem);

} // namespace normrt::cuda
