// Where some output pixels of a convolution find their inputs. Padding, strides, dilation and
// transposition all end here, so the products see only pointers.
#pragma once

#include "Core/Problems.h"

#include <array>
#include <span>

namespace normrt::cpu {

/// The pixels that share each load of weights. Their sums fill AVX2's registers.
inline constexpr int kStripPixels = 6;

struct Tile {
  static constexpr int kMostStrips = 16, kMostTaps = 512, kMostCutFloats = 8192;

  /// For each pixel of a strip, the floats that one tap multiplies.
  struct Tap {
    std::array<const float *, kStripPixels> runs;
    int64_t index;
  };
  struct Strip {
    /// A strip that lacks pixels repeats its last.
    std::array<float *, kStripPixels> outputs;
    int pixels;
    /// Without those that lie in the padding for all of its pixels.
    const Tap *firstTap, *endTap;
  };

  std::span<const Strip> filled() const { return {strips.data(), size_t(stripCount)}; }

  int stripCount;
  std::array<Strip, kMostStrips> strips;
  std::array<Tap, kMostTaps> taps;
  /// Copies of the runs that lie partly in the padding.
  std::array<float, kMostCutFloats> cutRuns;
};

/// Fills tiles for channel-last tensors in f32.
class TileFiller {
public:
  static bool takes(const ConvolutionWindow &window);
  TileFiller(const ConvolutionWindow &window, const Tensor &input, const Tensor &output);

  int64_t pixels() const { return pixelCount; }
  /// So many neighbours along the width lie side by side, and count as one tap with a longer run.
  int64_t joinedTaps() const { return joined; }

  /// With the pixels from `first` on, up to `end` or until it is full. Returns the next pixel.
  int64_t fill(Tile &tile, const float *input, float *output, int64_t first, int64_t end) const;

private:
  /// A bit for each tap of an axis.
  using TapSet = uint64_t;
  using TapSets = std::array<TapSet, NORM_MAX_SPATIAL_RANK>;
  static constexpr int kMostAxisTaps = 63;

  /// Tap t reads at `origin + steps[t]`, if it is among `taps`.
  struct Reach {
    int64_t origin;
    TapSet taps;
  };
  struct Axis {
    Axis(const WindowAxis &window, bool isTransposed);
    Reach reach(int64_t position) const;

    WindowAxis window;
    bool isTransposed;
    int64_t read, written;
    std::vector<int64_t> steps;
  };
  struct Pixel;
  class Cursor;
  class StripFiller;

  /// Whether only some of its joined taps lie inside the input.
  bool isCut(const Pixel &pixel) const;

  std::array<Axis, NORM_MAX_SPATIAL_RANK> axes;
  int64_t inputChannels, outputChannels, pixelCount, joined = 1, stripTaps;
  std::vector<float> zeros;
};

} // namespace normrt::cpu
