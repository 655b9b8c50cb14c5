// The kernels whose code both back ends share. Each is a function that computes some columns of one
// row, and that reads and writes floats through the back end's `Reals`. All tensors are linear.
#pragma once

#include "Core/Attention.h"
#include "Core/Formulas.h"
#include "Functions/FloatSteps.h"

namespace normrt {

struct Visit {
  static constexpr int kMostInputs = NORM_MAX_ATTENTION_BIASES;

  const void *inputs[kMostInputs];
  void *output;
  int64_t row, begin, end, step;
};

struct VisitedRows {
  /// A visit has no more columns than this.
  static constexpr int64_t kTile = 1024;
  /// Whether a row's columns are neighbours in memory, so that several threads should share them.
  static constexpr bool kIsDense = true;

  int64_t rows, columns;
  int inputCount = 1;
};

/// One of the two types is a float.
struct CastProblem : VisitedRows {
  static constexpr const char *kName = "cast_integers";

  template <class Body> NORM_HOST_DEVICE static void withInteger(NormType type, Body body) {
    if (type == NORM_I64)
      body(int64_t{INT64_MIN}, 0x1p24F);
    else if (type == NORM_I32)
      body(int32_t{INT32_MIN}, 0x1p24F);
    else if (type == NORM_I16)
      body(int16_t{INT16_MIN}, INT16_MAX);
    else if (type == NORM_U16)
      body(uint16_t{0}, UINT16_MAX);
    else
      body(uint8_t{0}, type == NORM_BOOL ? 1.F : UINT8_MAX);
  }

  template <class Reals> NORM_HOST_DEVICE void visit(const Visit &at) const {
    withInteger(isInteger(from) ? from : to, [&](auto lowest, float highest) {
      using Integer = decltype(lowest);
      for (int64_t index = at.begin; index < at.end; index += at.step)
        if (isInteger(from)) {
          const auto value = float(static_cast<const Integer *>(at.inputs[0])[index]);
          Reals::store(to, at.output, index, from == NORM_BOOL ? fminf(value, 1) : value);
        } else {
          const float value = Reals::load(from, at.inputs[0], index);
          static_cast<Integer *>(at.output)[index] =
              fabsf(value) < 0x1p24F ? Integer(fminf(fmaxf(value, float(lowest)), highest))
                                     : lowest;
        }
    });
  }

  NormType from, to;
};

struct RangeProblem : VisitedRows {
  static constexpr const char *kName = "range";

  template <class Reals> NORM_HOST_DEVICE void visit(const Visit &at) const {
    for (int64_t index = at.begin; index < at.end; index += at.step)
      Reals::store(type, at.output, index, float(first + index));
  }

  NormType type;
  int64_t first;
};

/// The result's last loop is the columns. The indices are f32.
struct GatherProblem : VisitedRows {
  static constexpr const char *kName = "gather";

  template <class Reals> NORM_HOST_DEVICE void visit(const Visit &at) const {
    int64_t data = 0, index = 0, rest = at.row;
    for (int loop = loops - 2; loop >= 0; rest /= sizes[loop--]) {
      data += rest % sizes[loop] * dataStrides[loop];
      index += rest % sizes[loop] * indexStrides[loop];
    }
    for (int64_t column = at.begin; column < at.end; column += at.step) {
      const float given =
          static_cast<const float *>(at.inputs[1])[index + column * indexStrides[loops - 1]];
      const int64_t signedPick = fabsf(given) < 0x1p24F ? int64_t(given) : length;
      const int64_t pick = signedPick < 0 ? signedPick + length : signedPick;
      const int64_t source = data + column * dataStrides[loops - 1] + pick * stride;
      Reals::store(type, at.output, at.row * columns + column,
                   pick >= 0 && pick < length ? Reals::load(type, at.inputs[0], source) : NAN);
    }
  }

  NormType type;
  /// Of the data's axis that is indexed.
  int64_t length, stride;
  int loops;
  int64_t sizes[NORM_MAX_RANK], dataStrides[NORM_MAX_RANK], indexStrides[NORM_MAX_RANK];
};

/// A row is a position of a sample, and a column a channel. The grid is f32.
struct GridSampleProblem : VisitedRows {
  static constexpr const char *kName = "grid_sample";
  static constexpr bool kIsDense = false;
  static constexpr int kMostTaps = 4;

  template <class Reals> NORM_HOST_DEVICE void visit(const Visit &at) const {
    struct Axis {
      int taps = 1;
      /// -1 is outside.
      int64_t offsets[kMostTaps]{};
      float weights[kMostTaps]{1};
    } along[NORM_MAX_SPATIAL_RANK];
    int64_t plane = 1;
    float start = 0;
    for (int axis = 0; axis < axes; plane *= sizes[axis++]) {
      const float coordinate = static_cast<const float *>(at.inputs[1])[at.row * axes + axis];
      const normfunctions::steps::GridAxis<float> grid{desc, float(sizes[axis])};
      along[axis].taps = desc.taps;
      for (int tap = 0; tap < desc.taps; ++tap) {
        const auto [position, weight] = grid.tap(coordinate, tap);
        along[axis].offsets[tap] =
            position >= 0 && position < grid.size ? int64_t(position) * plane : -1;
        along[axis].weights[tap] = weight;
        start += weight * 0;
      }
    }
    const auto &[width, height, depth] = along;
    for (int64_t channel = at.begin; channel < at.end; channel += at.step) {
      const int64_t map = at.row / positions * columns + channel;
      float sum = start;
      for (int z = 0; z < depth.taps; ++z)
        for (int y = 0; y < height.taps; ++y)
          for (int x = 0; x < width.taps; ++x)
            if ((depth.offsets[z] | height.offsets[y] | width.offsets[x]) >= 0)
              sum += depth.weights[z] * height.weights[y] * width.weights[x] *
                     Reals::load(type, at.inputs[0],
                                 map * plane + depth.offsets[z] + height.offsets[y] +
                                     width.offsets[x]);
      Reals::store(type, at.output, map * positions + at.row % positions, sum);
    }
  }

  NormGridSampleDesc desc;
  NormType type;
  int axes;
  /// The last axis first, as in the grid.
  int64_t sizes[NORM_MAX_SPATIAL_RANK];
  int64_t positions;
};

/// A row is a channel of a box, and a column a bin. The boxes are f32.
struct RoiAlignProblem : VisitedRows {
  static constexpr const char *kName = "roi_align";

  using Axis = normfunctions::steps::BoxAxis<float>;

  template <class Reals> NORM_HOST_DEVICE void visit(const Visit &at) const {
    const float *box = static_cast<const float *>(at.inputs[1]) + at.row / channels * 5;
    const Axis across(desc, box[1], box[3], float(binsAcross), float(width));
    const Axis down(desc, box[2], box[4], float(binsDown), float(height));
    const bool isValid = box[0] >= 0 && box[0] < float(images) &&
                         across.samples <= Axis::kMostSamples && down.samples <= Axis::kMostSamples;
    const int64_t map = isValid ? int64_t(box[0]) * channels + at.row % channels : 0;
    auto read = [&](float y, float x) {
      return Reals::load(type, at.inputs[0], (map * height + int64_t(y)) * width + int64_t(x));
    };
    for (int64_t bin = at.begin; bin < at.end; bin += at.step)
      Reals::store(type, at.output, at.row * columns + bin,
                   isValid ? pool(down, across, bin, read) : NAN);
  }

  /// ONNX's maximum is that of the weighted corners, and not of their sums.
  template <class Read>
  NORM_HOST_DEVICE float pool(const Axis &down, const Axis &across, int64_t bin, Read read) const {
    const int64_t binRow = bin / binsAcross;
    float sum = 0, best = -INFINITY;
    for (int row = 0; row < int(down.samples); ++row)
      for (int column = 0; column < int(across.samples); ++column) {
        const Axis::Pair y = down.around(float(binRow), float(row));
        const Axis::Pair x = across.around(float(bin % binsAcross), float(column));
        const float terms[]{y.lowWeight * x.lowWeight * read(y.low, x.low),
                            y.lowWeight * x.highWeight * read(y.low, x.high),
                            y.highWeight * x.lowWeight * read(y.high, x.low),
                            y.highWeight * x.highWeight * read(y.high, x.high)};
        for (float term : terms) {
          sum += term;
          best = maxKeepingNaN(best, term);
        }
      }
    const float count = down.samples * across.samples;
    return count == 0 ? 0 : desc.takesMaximum != 0 ? best : sum / count;
  }

  NormRoiAlignDesc desc;
  NormType type;
  int64_t images, channels, height, width, binsDown, binsAcross;
};

/// Scales some rows of an attention's f32 scores in place, and adds the biases, which are its
/// inputs.
struct ScoresProblem : VisitedRows {
  static constexpr const char *kName = "bias_scores";

  template <class Reals> NORM_HOST_DEVICE void visit(const Visit &at) const {
    const int64_t row = firstRow + at.row;
    float *scores = static_cast<float *>(at.output) + at.row * columns;
    for (int64_t key = at.begin; key < at.end; key += at.step)
      scores[key] *= attention.scale;
    for (int bias = 0; bias < attention.biasCount; ++bias) {
      const int64_t start =
          attention.biasRow(bias, row / attention.queries, row % attention.queries);
      for (int64_t key = at.begin; key < at.end; key += at.step)
        scores[key] += Reals::load(attention.type, at.inputs[bias], start + key);
    }
  }

  AttentionProblem attention;
  /// Among the queries of all matrices.
  int64_t firstRow;
};

} // namespace normrt
