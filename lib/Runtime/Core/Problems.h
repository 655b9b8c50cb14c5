// What the ops ask of a back end, once they are validated and their odd cases are staged away.
// No tensor here is empty. Kernels take their buffers in the order of the C API.
#pragma once

#include "Core/Sampling.h"
#include "Core/Tensor.h"

namespace normrt {

struct InstanceNormProblem {
  Geometry geometry;
  Encoding input, output;
  NormType scaleType, biasType;
  int64_t channelsPerGroup;
  float epsilon;
  Activation activation, finalActivation;
  bool hasResidual;
  /// Of an output that is a slice, or 0. Then the lanes are whole vectors of the input too.
  int64_t outputPitch = 0;
};

struct L2NormalizeProblem {
  Geometry geometry;
  NormType type;
  /// 0, 1 or the number of channels. The weights are f32.
  int64_t weightCount;
  float epsilon;
  int32_t epsilonPlace;
  bool acrossSpatial;
};

/// The output has one lane, or the input's lanes. The input alone may be empty, and then every bin
/// is.
struct RoiPoolProblem {
  Geometry input, output;
  Encoding encoding;
  int64_t height, width, boxes;
  /// Zero if each box starts with the index of its image.
  int64_t boxesPerImage;
  int64_t pooledHeight, pooledWidth;
  float spatialScale;
  bool hasArgmax;
};

struct ElementwiseProblem {
  /// A blocked layout splits the channel axis in two.
  static constexpr int kMaxRank = NORM_MAX_RANK + 1;

  /// A function of two operands, or NORM_UNARY.
  int32_t kind;
  Activation activation;
  int inputCount;
  Encoding inputs[NORM_MAX_FORMULA_INPUTS], output;
  Geometry geometry; // of the output
  /// The output's buffer as nested loops, and the step of each input along them.
  int rank;
  int64_t sizes[kMaxRank], strides[NORM_MAX_FORMULA_INPUTS][kMaxRank];
  /// Of an output that is a slice, or 0. The loops run over it as if it were dense.
  int64_t outputPitch;
};

/// Its steps take the place of the kind and the activation. An operand that a step lacks is a
/// number.
struct FormulaProblem {
  ElementwiseProblem loops;
  NormFormulaDesc formula;
};

/// Over each of `rows` dense rows. The scale and the bias are f32.
struct LayerNormProblem {
  NormType type;
  int64_t rows, length;
  float epsilon;
};

/// A change of layout, and maybe of type.
struct TransposeProblem {
  Geometry from, to;
  Encoding input, output;
  /// The encodings are the same.
  bool keepsBits;
};

/// The output is dense. Element i of its loops is the input's at `start` + the sum of i * strides.
struct StridedCopyProblem {
  /// An axis that repeats is two loops.
  static constexpr int kMaxRank = 2 * NORM_MAX_RANK;

  int64_t elementBytes, start;
  int rank;
  int64_t sizes[kMaxRank], strides[kMaxRank];
};

/// The input is [outer][length][inner], and the work is along `length`.
struct AxisProblem {
  NormType input, output;
  int64_t outer, length, inner;
};

/// The output is [outer][inner].
struct ReduceProblem : AxisProblem {
  int32_t kind;
};

/// `batch` products of a [rows][depth] and b [depth][columns], each stored so unless transposed.
struct MatmulProblem {
  /// The output's type is the operands', or f32.
  NormType type, outputType;
  int64_t batch, rows, columns, depth;
  /// The elements from one product's operand to the next: those of a matrix, or 0.
  int64_t strideA, strideB;
  bool transposeA, transposeB, allowTf32;
};

/// Each output row is made of one segment of the same row of every input, and then of zeros.
struct ConcatProblem {
  struct Segment {
    int64_t bytes, inputPitch;
  };
  int64_t rows, outputPitch;
  std::vector<Segment> segments;
  /// At the end of each output row, and not written. The last row may lack them.
  int64_t skippedBytes = 0;
};

/// The last axis may be unchanged, and long. The input's padding lanes are zero.
struct PadProblem {
  int32_t mode;
  int64_t elementBytes;
  /// The constant's bytes.
  uint32_t value;
  int rank;
  PadAxis axes[NORM_MAX_RANK];
  /// Neighbouring elements that move together.
  int64_t run;
};

/// Tensors are [slabs][depth][height][width][lanes]. The input's padding lanes are zero.
template <class Axis> struct SpatialProblem {
  NormType type;
  int64_t slabs, lanes;
  Axis axes[NORM_MAX_SPATIAL_RANK];
  /// The elements from one pixel to the next: `lanes`, or more in a slice.
  int64_t inputPitch, outputPitch;
};

struct ResizeProblem : SpatialProblem<ResizeAxis> {
  int32_t sampling, coordinates;
};

struct PoolProblem : SpatialProblem<WindowAxis> {
  int32_t kind;
};

/// The axes describe the forward convolution. A transposed one runs it backwards, from its output
/// to its input.
struct ConvolutionWindow {
  bool transposed, allowTf32;
  int spatialRank;
  int64_t groups;
  WindowAxis axes[NORM_MAX_SPATIAL_RANK];

  WindowAxis &spatialAxis(int index) { return axes[NORM_MAX_SPATIAL_RANK - spatialRank + index]; }
};

/// Its buffers are those of NormFitInt8Desc.
struct FitInt8Problem {
  struct Source {
    int64_t channels;
    bool hasCoefficients;
    float slope;
  };
  int64_t batch, outputChannels;
  int sourceCount;
  Source sources[NORM_MAX_SOURCES];
};

// Those of Core/Visits.h.
struct CastProblem;
struct GatherProblem;
struct GridSampleProblem;
struct RangeProblem;
struct RoiAlignProblem;
struct ScoresProblem;
#define NORM_VISITS(ROW)                                                                           \
  ROW(castIntegers, CastProblem)                                                                   \
  ROW(gather, GatherProblem)                                                                       \
  ROW(gridSample, GridSampleProblem)                                                               \
  ROW(range, RangeProblem)                                                                         \
  ROW(roiAlign, RoiAlignProblem)                                                                   \
  ROW(biasScores, ScoresProblem)

/// The kernels that every back end has, each for one of these problems. Statistics go from x, scale
/// and bias to coefficients, and apply from x, coefficients and maybe a residual to y. Extremes
/// take a channel-last x whose lanes are a multiple of 8. A softmax may overwrite its input.
#define NORM_KERNELS(ROW)                                                                          \
  ROW(instanceNorm, InstanceNormProblem)                                                           \
  ROW(statistics, InstanceNormProblem)                                                             \
  ROW(apply, InstanceNormProblem)                                                                  \
  ROW(extremes, InstanceNormProblem)                                                               \
  ROW(fitInt8, FitInt8Problem)                                                                     \
  ROW(l2Normalize, L2NormalizeProblem)                                                             \
  ROW(roiPool, RoiPoolProblem)                                                                     \
  ROW(elementwise, ElementwiseProblem)                                                             \
  ROW(transpose, TransposeProblem)                                                                 \
  ROW(concat, ConcatProblem)                                                                       \
  ROW(pad, PadProblem)                                                                             \
  ROW(resize, ResizeProblem)                                                                       \
  ROW(pool, PoolProblem)                                                                           \
  ROW(stridedCopy, StridedCopyProblem)                                                             \
  ROW(reduce, ReduceProblem)                                                                       \
  ROW(softmax, AxisProblem)                                                                        \
  ROW(formula, FormulaProblem)                                                                     \
  ROW(layerNorm, LayerNormProblem)                                                                 \
  NORM_VISITS(ROW)

} // namespace normrt
