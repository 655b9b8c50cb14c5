#include "CPU/Convolution/Tile.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

namespace normrt::cpu {
namespace {

uint64_t lowestBits(int64_t count) { return (uint64_t{1} << count) - 1; }

template <class Body> void forEachBit(uint64_t bits, Body body) {
  for (; bits != 0; bits &= bits - 1)
    body(std::countr_zero(bits));
}

} // namespace

TileFiller::Axis::Axis(const WindowAxis &window, bool isTransposed)
    : window(window), isTransposed(isTransposed),
      read(isTransposed ? window.outputSize : window.inputSize),
      written(isTransposed ? window.inputSize : window.outputSize) {
  for (int64_t tap = 0; tap < window.taps; ++tap)
    steps.push_back(isTransposed ? -(tap * window.dilation / window.stride)
                                 : tap * window.dilation);
}

inline TileFiller::Reach TileFiller::Axis::reach(int64_t position) const {
  if (!isTransposed) {
    const int64_t origin = window.start(position);
    if (origin >= 0 && origin + steps.back() < read)
      return {origin, lowestBits(window.taps)};
    return {origin, lowestBits(window.endTap(position)) & ~lowestBits(window.firstTap(position))};
  }
  Reach found{(position + window.before) / window.stride, 0};
  for (int64_t tap = 0; tap < window.taps; ++tap)
    if (const int64_t source = found.origin + steps[tap];
        source >= 0 && source < read && window.start(source) + tap * window.dilation == position)
      found.taps |= TapSet{1} << tap;
  return found;
}

struct TileFiller::Pixel {
  /// In floats. The input's may lie outside the tensor.
  int64_t input, output;
  TapSets taps;
};

bool TileFiller::isCut(const Pixel &pixel) const {
  return joined > 1 && pixel.taps[2] != lowestBits(joined);
}

/// Goes through the output row by row. In a row of a transposed convolution, pixels a stride apart
/// come together, since they have the same taps.
class TileFiller::Cursor {
public:
  Cursor(const TileFiller &filler, int64_t index)
      : filler(filler), width(filler.axes[2]),
        phases(width.isTransposed ? std::min(width.window.stride, width.written) : 1),
        row(index / width.written) {
    // The first phases have one pixel more.
    const int64_t shorter = width.written / phases, longer = width.written % phases;
    index %= width.written;
    phase = index < longer * (shorter + 1) ? index / (shorter + 1) : (index - longer) / shorter;
    x = phase + (index - phase * shorter - std::min(phase, longer)) * phases;
    enterRow();
  }

  Pixel take() {
    const Pixel pixel = current();
    advance(1);
    return pixel;
  }

  /// The first of the next strip's pixels, if they all lie in one row and have the same taps.
  std::optional<Pixel> takeEvenStrip() {
    const int64_t last = x + (kStripPixels - 1) * phases;
    if (last >= width.written)
      return std::nullopt;
    const Pixel first = current();
    if (width.reach(last).taps != first.taps[2] || first.taps[2] == 0 || filler.isCut(first))
      return std::nullopt;
    advance(kStripPixels);
    return first;
  }

  /// In floats, between the pixels of such a strip.
  int64_t inputStep() const {
    return (width.isTransposed ? 1 : width.window.stride) * filler.inputChannels;
  }
  int64_t outputStep() const { return phases * filler.outputChannels; }

private:
  Pixel current() const {
    const Reach columns = width.reach(x);
    return {rowStart.input + columns.origin * filler.inputChannels,
            rowStart.output + x * filler.outputChannels,
            {rowStart.taps[0], rowStart.taps[1], columns.taps}};
  }

  void advance(int pixels) {
    if (x += pixels *phases; x < width.written)
      return;
    x = phase = phase + 1 < phases ? phase + 1 : 0;
    if (phase == 0) {
      ++row;
      enterRow();
    }
  }

  void enterRow() {
    const Axis &depth = filler.axes[0], &height = filler.axes[1];
    const int64_t plane = row / height.written, sample = plane / depth.written;
    const Reach z = depth.reach(plane % depth.written), y = height.reach(row % height.written);
    const int64_t inputRow = (sample * depth.read + z.origin) * height.read + y.origin;
    rowStart = {.input = inputRow * width.read * filler.inputChannels,
                .output = row * width.written * filler.outputChannels,
                .taps = {z.taps, y.taps}};
  }

  const TileFiller &filler;
  const Axis &width;
  int64_t phases, row, phase, x;
  Pixel rowStart{};
};

class TileFiller::StripFiller {
public:
  StripFiller(const TileFiller &filler, Tile &tile, const float *input, float *output)
      : filler(filler), tile(tile), input(input), output(output), nextTap(tile.taps.data()),
        nextCutRun(tile.cutRuns.data()) {}

  /// Fails if the tile is too full for them.
  bool add(Cursor &cursor, int count) {
    if (tile.stripCount == Tile::kMostStrips || tile.taps.end() - nextTap < filler.stripTaps)
      return false;
    Tile::Strip &strip = tile.strips[tile.stripCount];
    strip.pixels = count;
    strip.firstTap = nextTap;
    if (const auto first = count == kStripPixels ? cursor.takeEvenStrip() : std::nullopt)
      addEven(strip, *first, cursor.inputStep(), cursor.outputStep());
    else if (!addUneven(strip, cursor))
      return false;
    strip.endTap = nextTap;
    ++tile.stripCount;
    return true;
  }

private:
  /// Calls `fill(runs, offset, taps)` for each of them, with the bits that stand for that one.
  template <class Fill> void addTaps(const TapSets &wanted, Fill fill) {
    const auto &[depth, height, width] = filler.axes;
    const bool isJoined = filler.joined > 1;
    forEachBit(wanted[0], [&](int z) {
      forEachBit(wanted[1], [&](int y) {
        const int64_t row = (z * height.window.taps + y) * (isJoined ? 1 : width.window.taps);
        const int64_t start = (depth.steps[z] * height.read + height.steps[y]) * width.read;
        forEachBit(isJoined ? 1 : wanted[2], [&](int x) {
          Tile::Tap &tap = *nextTap++;
          tap.index = row + x;
          fill(tap.runs, (start + width.steps[x]) * filler.inputChannels,
               TapSets{TapSet{1} << z, TapSet{1} << y, lowestBits(filler.joined) << x});
        });
      });
    });
  }

  void addEven(Tile::Strip &strip, const Pixel &first, int64_t inputStep, int64_t outputStep) {
    for (int pixel = 0; pixel < kStripPixels; ++pixel)
      strip.outputs[pixel] = output + first.output + pixel * outputStep;
    addTaps(first.taps, [&](auto &runs, int64_t offset, const TapSets & /*taps*/) {
      for (int pixel = 0; pixel < kStripPixels; ++pixel)
        runs[pixel] = input + (first.input + offset + pixel * inputStep);
    });
  }

  bool addUneven(Tile::Strip &strip, Cursor &cursor) {
    std::array<Pixel, kStripPixels> pixels;
    TapSets any{};
    int64_t cutFloats = 0;
    for (int index = 0; index < kStripPixels; ++index) {
      const Pixel &pixel = pixels[index] = index < strip.pixels ? cursor.take() : pixels[index - 1];
      strip.outputs[index] = output + pixel.output;
      for (int axis = 0; axis < NORM_MAX_SPATIAL_RANK; ++axis)
        any[axis] |= pixel.taps[axis];
      cutFloats += filler.isCut(pixel) ? filler.stripTaps * std::ssize(filler.zeros) : 0;
    }
    if (cutFloats > tile.cutRuns.end() - nextCutRun)
      return false;
    addTaps(any, [&](auto &runs, int64_t offset, const TapSets &taps) {
      for (int pixel = 0; pixel < kStripPixels; ++pixel)
        runs[pixel] = findRun(pixels[pixel], offset, taps);
    });
    return true;
  }

  const float *findRun(const Pixel &pixel, int64_t offset, const TapSets &taps) {
    const TapSet inside = pixel.taps[2] & taps[2];
    if ((pixel.taps[0] & taps[0]) == 0 || (pixel.taps[1] & taps[1]) == 0 || inside == 0)
      return filler.zeros.data();
    if (inside == taps[2])
      return input + (pixel.input + offset);
    float *run = std::exchange(nextCutRun, std::ranges::copy(filler.zeros, nextCutRun).out);
    const int64_t begin = std::countr_zero(inside) * filler.inputChannels;
    const int64_t end = int64_t(std::bit_width(inside)) * filler.inputChannels;
    std::copy_n(input + (pixel.input + offset + begin), end - begin, run + begin);
    return run;
  }

  const TileFiller &filler;
  Tile &tile;
  const float *input;
  float *output;
  Tile::Tap *nextTap;
  float *nextCutRun;
};

bool TileFiller::takes(const ConvolutionWindow &window) {
  const auto &[depth, height, width] = window.axes;
  return std::max({depth.taps, height.taps, width.taps}) <= kMostAxisTaps &&
         depth.taps * height.taps * width.taps <= Tile::kMostTaps;
}

TileFiller::TileFiller(const ConvolutionWindow &window, const Tensor &input, const Tensor &output)
    : axes{Axis(window.axes[0], window.transposed), Axis(window.axes[1], window.transposed),
           Axis(window.axes[2], window.transposed)},
      inputChannels(input.channels()), outputChannels(output.channels()),
      pixelCount(output.sizes[0] * output.geometry().plane) {
  // Longer runs already repay finding them.
  constexpr int64_t kMostChannels = 32;
  const auto &[depth, height, width] = window.axes;
  const int64_t stripFloats = kStripPixels * depth.taps * height.taps * width.taps * inputChannels;
  if (!window.transposed && window.groups == 1 && width.dilation == 1 &&
      inputChannels <= kMostChannels && stripFloats <= Tile::kMostCutFloats)
    joined = width.taps;
  stripTaps = depth.taps * height.taps * width.taps / joined;
  zeros.resize(joined * inputChannels);
  // Each pixel reads only itself, so all of them can be one row.
  if (std::ranges::all_of(window.axes, [](const WindowAxis &axis) {
        return axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
      }))
    axes = {Axis({}, false), Axis({}, false), Axis({pixelCount, pixelCount}, false)};
}

int64_t TileFiller::fill(Tile &tile, const float *input, float *output, int64_t first,
                         int64_t end) const {
  Cursor cursor(*this, first);
  StripFiller strips(*this, tile, input, output);
  tile.stripCount = 0;
  while (first < end) {
    const auto count = int(std::min<int64_t>(kStripPixels, end - first));
    if (!strips.add(cursor, count))
      break;
    first += count;
  }
  return first;
}

} // namespace normrt::cpu
