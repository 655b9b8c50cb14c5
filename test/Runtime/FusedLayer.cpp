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

} // namespace

Case randomCase(Random &random, const FusedLayer &layer, NormType filterType,
                const std::function<void(std::vector<Tensor> &)> &edit) {
  NormFusedConvolutionDesc desc{.transposed = layer.transposed,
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
                                .sourceFinalActivation =
                                    layer.afterSourceResidual.value_or(NormActivation{}),
                                .sourceFinalActivationBeta = 0.6F,
                                .allowTf32 = layer.mostPixelsInF16 > 0,
                                .mostPixelsInF16 = layer.mostPixelsInF16};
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
    NormSource &loader = desc.sources[desc.sourceCount++];
    loader = {source.activation.has_value(), source.activation.value_or(NormActivation{})};
    std::ranges::copy(source.upsampling, loader.upsampling);
    Shape shape{layer.batch, source.channels};
    for (size_t axis = 0; axis < layer.sizes.size(); ++axis)
      shape.push_back(layer.sizes[axis] / entry(source.upsampling, axis, 1));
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

} // namespace normtest
