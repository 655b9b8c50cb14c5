#include "FusedLayer.h"

#include "Reference.h"

#include <algorithm>
#include <cmath>

namespace normtest {
namespace {

int64_t entry(const Shape &list, size_t axis, int64_t fallback) {
  return list.empty() ? fallback : list.at(axis);
}

NormWindow windowOf(const FusedLayer &layer) {
  NormWindow window{};
  for (size_t axis = 0; axis < layer.taps.size(); ++axis) {
    window.strides[axis] = entry(layer.strides, axis, 1);
    window.dilations[axis] = entry(layer.dilations, axis, 1);
    int64_t half = layer.transposed ? 0 : (layer.taps[axis] - 1) * window.dilations[axis] / 2;
    window.padBefore[axis] = entry(layer.padBefore, axis, half);
    window.padAfter[axis] = entry(layer.padAfter, axis, half);
  }
  return window;
}

/// Scaled to give outputs a deviation near 1.
Tensor randomFilter(Random &random, const FusedLayer &layer, NormType type) {
  Shape shape{layer.outputChannels, 0};
  for (const FusedLayer::Source &source : layer.sources)
    shape[1] += source.channels;
  shape.insert(shape.end(), layer.taps.begin(), layer.taps.end());
  const double limit = 2 / std::sqrt(double(countElements(shape, 1)));
  if (layer.transposed)
    std::swap(shape[0], shape[1]);
  return random.tensor(shape, {type}, -limit, limit);
}

/// Without its sources.
NormFusedConvolutionDesc describeLayer(const FusedLayer &layer) {
  return {.transposed = layer.transposed,
          .window = windowOf(layer),
          .padMode = layer.reflects ? NORM_PAD_REFLECT : NORM_PAD_CONSTANT,
          .hasBias = layer.hasBias,
          .activation = layer.activation,
          .epsilon = 1e-5F,
          .groups = layer.groups,
          .activationBeta = 0.9F,
          .sourceActivationBetas = {2, 0.7F},
          .hasResidual = layer.afterResidual.has_value(),
          .finalActivation = layer.afterResidual.value_or(NormActivation{}),
          .finalActivationBeta = 0.8F,
          .sourceHasResidual = layer.afterSourceResidual.has_value(),
          .sourceFinalActivation = layer.afterSourceResidual.value_or(NormActivation{}),
          .sourceFinalActivationBeta = 0.6F,
          .allowTf32 = layer.mostPixelsInF16 > 0,
          .mostPixelsInF16 = layer.mostPixelsInF16,
          .hasExtremes = layer.findsExtremes};
}

/// Returns its shape.
Shape addSource(NormFusedConvolutionDesc &desc, const FusedLayer &layer,
                const FusedLayer::Source &source) {
  NormSource &loader = desc.sources[desc.sourceCount++];
  loader = {source.activation.has_value(), source.activation.value_or(NormActivation{})};
  std::ranges::copy(source.upsampling, loader.upsampling);
  Shape shape{layer.batch, source.channels};
  for (size_t axis = 0; axis < layer.sizes.size(); ++axis)
    shape.push_back(layer.sizes[axis] / entry(source.upsampling, axis, 1));
  return shape;
}

Array multiples(Random &random, const Shape &shape, double step, int64_t lowest, int64_t highest) {
  Array array = filled(shape, 0);
  for (double &value : array.values)
    value = step * double(random.integer(lowest, highest));
  return array;
}

/// Appends its inputs, and returns the whole numbers that are multiplied.
Array addInt8Source(Random &random, const FusedLayer::Source &source, const Shape &shape,
                    std::vector<Tensor> &inputs) {
  const Format format = source.format.value_or(Format{NORM_F16, NORM_CHANNEL_LAST_8});
  if (format.type == NORM_I8) {
    Array whole =
              multiples(random, shape, 1, INT8_MIN - format.zeroPoint, INT8_MAX - format.zeroPoint),
          real = whole;
    for (double &value : real.values)
      value *= format.scale;
    inputs.emplace_back(real, format);
    return whole;
  }
  Array values = inputs.emplace_back(multiples(random, shape, 1, -60, 60), format);
  if (source.activation) {
    Array coefficients{{shape[0], shape[1], 3}};
    for (int64_t channel = 0; channel < shape[0] * shape[1]; ++channel)
      coefficients.values.insert(coefficients.values.end(), {double(random.integer(-10, 10)),
                                                             random.pick(Values{1, -1.5, 0.75}),
                                                             double(random.integer(-88, 88)) / 4});
    inputs.emplace_back(coefficients);
    values.values =
        reference::apply({.activation = *source.activation}, values, coefficients, nullptr).values;
  }
  for (double &value : values.values)
    value = std::nearbyint(value);
  return values;
}

} // namespace

Case randomCase(Random &random, const FusedLayer &layer, NormType filterType,
                const std::function<void(std::vector<Tensor> &)> &edit) {
  NormFusedConvolutionDesc desc = describeLayer(layer);
  auto perChannel = [&](double lowest, double highest) {
    return random.tensor({layer.outputChannels},
                         {layer.outputChannels % 16 == 0 ? NORM_F32 : filterType}, lowest, highest);
  };
  std::vector inputs{randomFilter(random, layer, filterType)};
  if (layer.hasBias)
    inputs.push_back(perChannel(-1, 1));
  const size_t firstSource = inputs.size();

  const Format channelLast{.type = filterType, .layout = NORM_CHANNEL_LAST_8, .zeroPadded = true};
  if (layer.afterResidual) {
    Shape input{layer.batch, inputs[0].shape[layer.transposed ? 0 : 1]};
    input.insert(input.end(), layer.sizes.begin(), layer.sizes.end());
    inputs.push_back(random.tensor(
        reference::convolutionShape({.transposed = layer.transposed, .window = desc.window}, input,
                                    inputs[0].shape),
        layer.output.value_or(channelLast)));
  }
  for (const FusedLayer::Source &source : layer.sources) {
    const Shape shape = addSource(desc, layer, source);
    inputs.emplace_back(random.channels(shape), source.format.value_or(channelLast));
    if (layer.afterSourceResidual)
      inputs.push_back(random.tensor(shape, source.format.value_or(channelLast)));
    if (source.activation)
      inputs.emplace_back(random.coefficients(shape));
  }
  const size_t afterSources = inputs.size();
  if (layer.hasStatistics)
    inputs.insert(inputs.end(), {perChannel(0.5, 2), perChannel(-1, 1)});
  if (edit)
    edit(inputs);

  Case test = fusedConvolutionCase(desc, std::move(inputs), layer.output.value_or(channelLast));
  if (layer.hasConstantWeights) {
    test.leadingConstants = firstSource;
    test.firstConstant = afterSources;
  }
  return test;
}

Case randomInt8Case(Random &random, const FusedLayer &layer) {
  NormFusedConvolutionDesc desc = describeLayer(layer);
  const Format output = layer.output.value_or(Format{NORM_F16, NORM_CHANNEL_LAST_8});
  const int64_t channels = layer.outputChannels, rows = random.oneIn(3) ? 1 : layer.batch;
  std::vector<Tensor> sources;
  std::vector<Array> numbers;
  numbers.reserve(layer.sources.size());
  for (const FusedLayer::Source &source : layer.sources)
    numbers.push_back(addInt8Source(random, source, addSource(desc, layer, source), sources));
  const Tensor filter(
      multiples(random, randomFilter(random, layer, NORM_F32).shape, 1, INT8_MIN, INT8_MAX),
      {.type = NORM_I8, .scale = 1});
  NormFusedConvolutionDesc bare = desc;
  bare.activation = {};
  Expected y = reference::fusedConvolution(bare, numbers, filter, nullptr);
  y.magnitudes = y.intermediates = {};

  Array scale = multiples(random, {rows, channels}, 1, -16, -14);
  for (double &value : scale.values)
    value = std::exp2(value);
  const Array bias = multiples(random, {channels}, layer.hasBias ? 0.25 : 0, -8, 8);
  const Array residual = multiples(random, y.shape, 0.125, -40, 40);
  const int64_t plane = countElements(y.shape, 2);
  for (int64_t index = 0; index < std::ssize(y.values); ++index) {
    double &value = y.values[index];
    value = value * scale.values[index / plane % (rows * channels)] +
            bias.values[index / plane % channels];
    value = reference::activate(desc.activation, 0, value);
    if (layer.afterResidual)
      value = reference::activate(desc.finalActivation, 0, value + residual.values[index]);
  }

  Case test{"int8 convolution " + toString(filter.shape),
            creator(normCreateFusedConvolution, desc),
            y,
            kExact,
            {filter, scale},
            output};
  test.leadingConstants = layer.hasConstantWeights ? 1 : 0;
  test.findsExtremes = layer.findsExtremes;
  if (layer.hasBias)
    test.inputs.emplace_back(bias);
  if (layer.afterResidual)
    test.inputs.emplace_back(residual, Format{NORM_F16, NORM_CHANNEL_LAST_8});
  test.inputs.insert(test.inputs.end(), sources.begin(), sources.end());
  if (layer.hasStatistics) {
    test.inputs.insert(test.inputs.end(),
                       {random.tensor({channels}, {}, 0.5, 2), random.tensor({channels})});
    test.coefficients = {{.epsilon = desc.epsilon, .groups = desc.groups}, true};
  }
  return test;
}

} // namespace normtest
