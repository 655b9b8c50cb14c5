#include "CPU/Convolution/Integer.h"

#include "CPU/Convolution/Tile.h"
#include "CPU/Parallel.h"
#include "CPU/Simd.h"
#include "Ops/Ops.h"
#include "Target/ConvolutionShape.h"

#include <algorithm>
#include <span>

namespace normrt::cpu {
namespace {

constexpr int kUnsignedOffset = 128;

/// In the staged input and filter, each channel takes this many places.
int64_t copiesOf(Staging staging) { return staging == Staging::Halves ? 2 : 1; }

/// Joins, upsamples and pads the sources' codes.
class Stager {
public:
  Stager(const Convolution &call, const std::vector<Operand> &codes, Staging staging,
         const Tensor &staged)
      : staging(staging), reflects(call.padMode == NORM_PAD_REFLECT), sizes(staged.extent()),
        rows(staged.sizes[0] * sizes[0] * sizes[1]),
        pixelBytes(staged.channels() * elementBytes(staged.type)) {
    std::ranges::copy(call.window.axes, axes.begin());
    for (size_t index = 0; index < codes.size(); ++index)
      sources.push_back({codes[index].tensor, call.sources[index].upsampling});
  }

  void operator()(const KernelArguments &arguments) const {
    parallelFor(rows, sizes[2] * pixelBytes, [&](int64_t row) {
      auto *to = static_cast<uint8_t *>(arguments.outputs[0]) + row * sizes[2] * pixelBytes;
      std::fill_n(to, sizes[2] * pixelBytes, 0);
      for (size_t index = 0; index < sources.size(); ++index) {
        stageRow(sources[index], static_cast<const int8_t *>(arguments.inputs[index]), row, to);
        to += sources[index].codes.channels() * (staging == Staging::Unsigned ? 1 : 2);
      }
    });
  }

private:
  struct Source {
    Tensor codes;
    Extent upsampling;
  };

  /// Negative in the padding.
  int64_t storedPosition(const Source &source, int axis, int64_t padded) const {
    const int64_t size = axes[axis].inputSize, repeats = source.upsampling[axis];
    int64_t position = padded - axes[axis].before;
    if (reflects)
      position = size - 1 - std::abs(size - 1 - std::abs(position));
    if (position < 0 || position >= size)
      return -1;
    return repeats == 1 ? position : position / repeats;
  }

  void stageRow(const Source &source, const int8_t *codes, int64_t row, uint8_t *to) const {
    const Extent stored = source.codes.extent();
    const int64_t channels = source.codes.channels(), sample = row / sizes[1] / sizes[0];
    const int64_t z = storedPosition(source, 0, row / sizes[1] % sizes[0]);
    const int64_t y = storedPosition(source, 1, row % sizes[1]);
    const int64_t first = ((sample * stored[0] + z) * stored[1] + y) * stored[2];
    const int zeroPoint = source.codes.zeroPoint;
    for (int64_t column = 0; column < sizes[2]; ++column, to += pixelBytes) {
      const int64_t x = storedPosition(source, 2, column);
      if (x < 0 || y < 0 || z < 0)
        stagePixel(channels, zeroPoint, to, [=](int64_t) { return zeroPoint; });
      else
        stagePixel(channels, zeroPoint, to,
                   [from = codes + (first + x) * channels](int64_t at) { return int{from[at]}; });
    }
  }

  template <class CodeAt>
  void stagePixel(int64_t channels, int zeroPoint, uint8_t *__restrict to, CodeAt codeAt) const {
    if (staging == Staging::Wide) {
      for (int64_t at = 0; at < channels; ++at)
        reinterpret_cast<int16_t *>(to)[at] = int16_t(codeAt(at) - zeroPoint);
    } else if (staging == Staging::Unsigned) {
      for (int64_t at = 0; at < channels; ++at)
        to[at] = uint8_t(codeAt(at) + kUnsignedOffset);
    } else {
      for (int64_t at = 0; at < 2 * channels; ++at)
        to[at] = uint8_t((codeAt(at / 2) + kUnsignedOffset + at % 2) / 2);
    }
  }

  Staging staging;
  bool reflects;
  Extent sizes;
  int64_t rows, pixelBytes;
  std::array<WindowAxis, NORM_MAX_SPATIAL_RANK> axes;
  std::vector<Source> sources;
};

/// Gives the filter the channels, and the type, of the staged input.
Operand stagedFilter(Recipe &recipe, const Operand &filter, Staging staging, const Tensor &staged) {
  const Tensor form = Tensor(staged.type, filter.tensor.shape()).withSize(1, staged.channels());
  auto run = [=, w = filter.tensor.geometry()](const KernelArguments &arguments) {
    const auto *from = static_cast<const int8_t *>(arguments.inputs[0]);
    auto *bytes = static_cast<int8_t *>(arguments.outputs[0]);
    std::fill_n(bytes, form.bytes(), 0);
    parallelFor(w.batch, w.channels * w.plane, [&](int64_t output) {
      for (int64_t place = 0; place < w.channels * copiesOf(staging); ++place) {
        const int8_t *taps = from + (output * w.channels + place / copiesOf(staging)) * w.plane;
        if (staging != Staging::Wide) {
          std::copy_n(taps, w.plane, bytes + (output * form.channels() + place) * w.plane);
          continue;
        }
        int16_t *pairs = reinterpret_cast<int16_t *>(bytes) +
                         (output * form.channels() + place / 2) * w.plane * 2;
        for (int64_t tap = 0; tap < w.plane; ++tap)
          pairs[2 * tap + place % 2] = int16_t{taps[tap]};
      }
    });
  };
  return recipe.derive({"stage_filter", run}, filter, form, join(int(staging)));
}

/// What staging adds to each channel's sums. `added` is what it adds to each input channel.
Operand excessOfSums(Recipe &recipe, const Operand &filter, const std::vector<int32_t> &added) {
  auto run = [=, w = filter.tensor.geometry()](const KernelArguments &arguments) {
    const auto *weight = static_cast<const int8_t *>(arguments.inputs[0]);
    for (int32_t &sum : std::span(static_cast<int32_t *>(arguments.outputs[0]), w.batch)) {
      sum = 0;
      for (const int32_t amount : added)
        for (int64_t tap = 0; tap < w.plane; ++tap)
          sum += amount * *weight++;
    }
  };
  std::string variant;
  for (const int32_t amount : added)
    variant += char(amount);
  return recipe.derive({"sum_weights", run}, filter, {NORM_I32, {filter.tensor.sizes[0]}}, variant);
}

/// From the sums, their excess, the scale and maybe a bias. It may overwrite the sums.
Kernel finishSums(const Tensor &y, const Epilogue &epilogue) {
  auto run = [geometry = y.geometry(), encoding = y.encoding(), activation = epilogue.activation,
              hasBias = epilogue.bias.has_value(),
              hasRows = epilogue.scale->tensor.sizes[0] > 1](const KernelArguments &arguments) {
    const int64_t channels = geometry.channels, size = geometry.slabSize();
    const int64_t runs = ceilDiv(size, kRunLength);
    const auto *excess = static_cast<const int32_t *>(arguments.inputs[1]);
    const auto *bias = hasBias ? static_cast<const float *>(arguments.inputs[3]) : nullptr;
    parallelFor(geometry.batch * runs, kRunLength, [&](int64_t task) {
      const int64_t sample = task / runs, first = task % runs * kRunLength;
      const int64_t count = std::min(kRunLength, size - first);
      const auto *sums = static_cast<const int32_t *>(arguments.inputs[0]) + sample * size + first;
      const auto *scale =
          static_cast<const float *>(arguments.inputs[2]) + (hasRows ? sample * channels : 0);
      Run values;
      for (int64_t done = 0, channel = first % channels; done < count; channel = 0) {
        const int64_t length = std::min(count - done, channels - channel);
        for (int64_t at = 0; at < length; ++at)
          values[done + at] = float(sums[done + at] - excess[channel + at]) * scale[channel + at];
        for (int64_t at = 0; bias && at < length; ++at)
          values[done + at] += bias[channel + at];
        done += length;
      }
      activateRun(activation, values.data(), count);
      writeRun(encoding, arguments.outputs[0], sample * size + first, count, values.data());
    });
  };
  return {"finish_sums", run};
}

void addIntegerConvolution(Recipe &recipe, const Convolution &call, Staging how) {
  std::vector<Operand> codes;
  std::vector<int32_t> added;
  for (const ConvolutionSource &source : call.sources) {
    const Operand own = codesOf(recipe, source);
    codes.push_back(converted(recipe, own, own.tensor.withLayout(NORM_CHANNEL_LAST)));
    added.insert(added.end(), own.tensor.channels(),
                 how == Staging::Wide ? 0 : kUnsignedOffset + own.tensor.zeroPoint);
  }
  ConvolutionWindow window = call.window;
  std::vector<int64_t> shape = call.output().tensor.shape();
  shape[1] =
      how == Staging::Wide ? ceilDiv(std::ssize(added), 2) : std::ssize(added) * copiesOf(how);
  for (int index = 0; index < window.spatialRank; ++index) {
    WindowAxis &axis = window.spatialAxis(index);
    shape[2 + index] = axis.inputSize = (axis.outputSize - 1) * axis.stride + axis.span();
    axis.before = axis.after = 0;
  }
  const Operand staged =
      recipe.temporary({how == Staging::Wide ? NORM_F32 : NORM_I8, shape, NORM_CHANNEL_LAST});
  recipe.add({"stage_codes", Stager(call, codes, how, staged.tensor)}, codes, {staged});

  const Epilogue &epilogue = call.epilogue;
  const Tensor y = epilogue.output.tensor.withLayout(NORM_CHANNEL_LAST);
  const Operand values = epilogue.residual ? recipe.temporary(y.withType(NORM_F32))
                                           : staging(recipe, epilogue.output, y);
  const Operand sums =
      values.tensor.type == NORM_F32 ? values : recipe.temporary(y.withType(NORM_F32));
  const Operand filter = stagedFilter(recipe, call.filter, how, staged.tensor);
  if (how == Staging::Wide)
    addPairProducts(recipe, window, staged, filter, sums);
#ifdef NORM_WITH_ONEDNN
  else
    addLibraryProducts(recipe, window, staged, filter, sums.as(y.withType(NORM_I32)));
#endif

  std::vector<Operand> inputs{sums, excessOfSums(recipe, call.filter, added), *epilogue.scale};
  if (epilogue.bias)
    inputs.push_back(converted(recipe, *epilogue.bias, epilogue.bias->tensor.withType(NORM_F32)));
  recipe.add(finishSums(values.tensor, epilogue), inputs, {values});
  addEpilogue(recipe, values,
              {.residual = epilogue.residual,
               .finalActivation = epilogue.finalActivation,
               .output = epilogue.output,
               .statistics = epilogue.statistics,
               .extremes = epilogue.extremes});
}

std::optional<Staging> chooseStaging(const ConvolutionWindow &window,
                                     [[maybe_unused]] const std::string &forced) {
  const bool isTaken = TileFiller::takes(window);
#ifdef NORM_WITH_ONEDNN
  if (forced == "library" || !isTaken || (forced.empty() && hasByteProducts()))
    return hasByteProducts() ? Staging::Unsigned : Staging::Halves;
#endif
  return isTaken ? std::optional(Staging::Wide) : std::nullopt;
}

} // namespace

std::optional<ConvolutionOffer> offerIntegerConvolution(const Convolution &convolution,
                                                        const std::string &forced) {
  const std::optional<Staging> staging = chooseStaging(convolution.window, forced);
  if (!staging || convolution.window.transposed ||
      convolution.filter.tensor.withSize(0, 1).elements() > normtarget::kMostIntegerProducts)
    return std::nullopt;
  return ConvolutionOffer{.name = "integer", .add = [&convolution, how = *staging](Recipe &recipe) {
                            addIntegerConvolution(recipe, convolution, how);
                          }};
}

} // namespace normrt::cpu
