// The kernels of a fused convolution. Target/ConvolutionTiling.h says how the work is divided.
//
// The loader and the epilogue here serve any product loop. Only the loop, in a folder of its own,
// knows its instructions and where they leave each sum.
#pragma once

#include "CUDA/Divisor.h"
#include "Core/Backend.h"
#include "Target/ConvolutionTiling.h"

namespace normrt::cuda {

/// In a tile.
struct TilePosition {
  int row, column;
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
    int64_t sampleBytes, planeBytes, channelBytes;
    int pixelBytes, depth, width, channels;
    NormType type;
    float slope;
    SmallDivisor upsampling[3];
  };
  struct Output {
    char *data;
    NormType type;
    /// Otherwise it has channels last, in the filter's type.
    bool isLinear;
    int channels;
    /// Whether every column of every slice is a channel, and whether the convolution is transposed.
    bool fillsSlices, hasTaps;
    /// A transposed convolution's taps lie between the positions.
    int64_t sampleBytes, channelBytes, stepBytes[3], tapBytes[3];
    SmallDivisor paddedChannels, taps[3];
    /// A thread's, from its first. The product loop fills them in.
    struct Pixel : TilePosition {
      int64_t bytes;
    } pixels[8];
    Activation activation;
    const void *bias;
    NormType biasType;
    /// Null, or [channel][rank + sample][warp].
    PartialStatistics *statistics;
    int statisticsPitch;
  };

  Axis axes[3];
  bool hasConstantWeights, reflects, isNarrow, isLine;
  SmallDivisor slices, depth, tilesAcross, tilesDown, rowPitch;
  int units, unitsPerBlock, tileRows, tileColumns;
  int slots, chunkPitch, ring, stageCount, stagesOffset, stageBytes, tablesOffset, tableBytes;
  int weightBytes, pageBytes;
  /// How far ahead a loader fetches to L2, or 0.
  int planesAhead;
  const char *weights;
  Source sources[NORM_MAX_SOURCES];
  Output output;
  normtarget::Stage stages[normtarget::kMaxStages];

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
  /// Completes the parameters. `type` is the filter's.
  Launcher (*prepare)(const normtarget::ConvolutionTiling &tiling, NormType type,
                      FusedParameters &parameters);
};

/// On wgmma.
ProductLoop warpgroupLoop(normtarget::Variant variant);
/// On mma.sync.
ProductLoop warpLoop(normtarget::Variant variant);

/// Follows the packed filter, for a loop that reads ahead: two of the widest products.
inline constexpr int kFilterSlackBytes = 6 << 10;

/// Orders a filter as the products read it. The steps of its taps follow the tiling's axes.
struct FilterForm {
  bool transposed, isNarrow;
  int elementBytes;
  int64_t inputChannels, outputChannels, taps, tapStrides[3];
};
Kernel packFilter(const normtarget::ConvolutionTiling &tiling, const ProductLoop &loop,
                  const FilterForm &form);

/// The entries for each channel among the partial statistics.
inline int statisticsPitch(const normtarget::ConvolutionTiling &tiling, const ProductLoop &loop,
                           int64_t batch) {
  return int((tiling.blocksPerSlice + batch - 1) * loop.warps);
}
/// From the partial statistics, the scale and the bias to the coefficients.
Kernel mergeStatistics(const normtarget::ConvolutionTiling &tiling, const ProductLoop &loop,
                       const InstanceNormProblem &problem);

} // namespace normrt::cuda
