#include "Cases.h"

#include "Reference.h"

#include <span>
#include <sstream>

namespace normtest {
namespace {

template <class... Parts> std::string join(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

std::string perAxis(const int64_t *values, size_t count) {
  return normtest::toString(Shape(values, values + count));
}

std::string windowLabel(const NormWindow &window, const Shape &shape) {
  size_t count = shape.size() - 2;
  return join(" strides=", perAxis(window.strides, count),
              " dilations=", perAxis(window.dilations, count),
              " padding=", perAxis(window.padBefore, count), perAxis(window.padAfter, count));
}

} // namespace

std::string toString(const Case &test) {
  std::string text = test.label;
  for (size_t index = 0; index < test.inputs.size(); ++index)
    text += join(index == 0 ? " of " : ", ", test.isConstant(index) ? "constant " : "",
                 test.overwrittenInput == index ? "overwritten " : "",
                 toString(test.inputs[index].shape, test.inputs[index].format));
  return join(text, " -> ", toString(test.expected.shape, test.output),
              test.argmax ? " and argmax" : "");
}

Case expecting(Case test, const Values &pattern) {
  test.expected = {test.expected.shape, repeated(test.expected.shape, pattern).values};
  return test;
}

Case normCase(const NormInstanceNormDesc &desc, std::vector<Tensor> inputs, const Format &output) {
  const Array *residual = inputs.size() > 3 ? &inputs[3] : nullptr;
  return {join("norm groups=", desc.groups, " epsilon=", desc.epsilon,
               " activations=", desc.activation.kind, ',', desc.finalActivation.kind),
          creator(normCreateInstanceNorm, desc),
          reference::instanceNorm(desc, inputs[0], inputs[1], inputs[2], residual),
          kNorm,
          std::move(inputs),
          output};
}

Case statisticsCase(const NormStatisticsDesc &desc, std::vector<Tensor> inputs) {
  return {.label = join("statistics groups=", desc.groups, " epsilon=", desc.epsilon),
          .create = creator(normCreateStatistics, desc),
          .expected = {{inputs[0].shape[0], inputs[0].shape[1], 3}},
          .inputs = std::move(inputs),
          .coefficients = {{desc, false}}};
}

Case extremesCase(const Tensor &x) {
  return {"extremes", creator(normCreateExtremes, {}), reference::extremes(x), kExact, {x}};
}

Case applyCase(const NormApplyDesc &desc, std::vector<Tensor> inputs, const Format &output) {
  return {join("apply activations=", desc.activation.kind, ',', desc.finalActivation.kind),
          creator(normCreateApply, desc),
          reference::apply(desc, inputs[0], inputs[1], inputs.size() > 2 ? &inputs[2] : nullptr),
          kNorm,
          std::move(inputs),
          output};
}

Case l2NormalizeCase(const NormL2NormalizeDesc &desc, std::vector<Tensor> inputs) {
  const Format output = inputs[0].format;
  return {join("l2_normalize epsilon=", desc.epsilon, " place=", desc.epsilonPlace,
               " acrossSpatial=", desc.acrossSpatial),
          creator(normCreateL2Normalize, desc),
          reference::l2Normalize(desc, inputs[0], inputs.size() > 1 ? &inputs[1] : nullptr),
          kL2Normalize,
          std::move(inputs),
          output};
}

Case roiPoolCase(const NormRoiPoolDesc &desc, const Tensor &x, const Tensor &boxes,
                 int64_t pooledHeight, int64_t pooledWidth, NormLayout outputLayout) {
  reference::Pooled pooled = reference::roiPool(desc, x, boxes, pooledHeight, pooledWidth);
  Format output = x.format;
  output.layout = outputLayout;
  return {.label = join("roi_pool scale=", desc.spatialScale),
          .create = creator(normCreateRoiPool, desc),
          .expected = std::move(pooled.maxima),
          .tolerance = kExact,
          .inputs = {x, boxes},
          .output = output,
          .argmax = std::move(pooled.argmax)};
}

Case elementwiseCase(const NormElementwiseDesc &desc, std::vector<Tensor> inputs,
                     const Shape &shape, const Format &output) {
  return {join("elementwise kind=", desc.kind, " activation=", desc.activation.kind),
          creator(normCreateElementwise, desc),
          reference::elementwise(desc, inputs.front(), inputs.back(), shape),
          kElementwise,
          std::move(inputs),
          output};
}

Case convertCase(const Tensor &x, const Format &output) {
  return {"convert", creator(normCreateConvert, {}), reference::convert(x), kExact, {x}, output};
}

Case concatCase(int axis, std::vector<Tensor> inputs, const Format &output) {
  return {join("concat axis=", axis),
          creator(normCreateConcat, {.axis = axis}),
          reference::concat(axis, {inputs.begin(), inputs.end()}),
          kExact,
          std::move(inputs),
          output};
}

Case padCase(const NormPadDesc &desc, const Tensor &x, const Shape &shape, const Format &output) {
  return {join("pad mode=", desc.mode, " before=", perAxis(desc.before, shape.size()),
               " value=", desc.value),
          creator(normCreatePad, desc),
          reference::pad(desc, x, shape),
          kExact,
          {x},
          output};
}

Case resizeCase(const NormResizeDesc &desc, const Tensor &x, const Shape &shape,
                const Format &output) {
  return {join("resize sampling=", desc.sampling, " coordinates=", desc.coordinates,
               " scales=", desc.scales[0], ',', desc.scales[1], ',', desc.scales[2]),
          creator(normCreateResize, desc),
          reference::resize(desc, x, shape),
          desc.sampling == NORM_INTERPOLATE_LINEAR ? kWeightedMean : kExact,
          {x},
          output};
}

Case poolCase(const NormPoolDesc &desc, const Tensor &x, const Format &output) {
  return {join("pool kind=", desc.kind, " taps=", perAxis(desc.taps, x.shape.size() - 2),
               windowLabel(desc.window, x.shape), " ceil=", desc.ceilMode),
          creator(normCreatePool, desc),
          reference::pool(desc, x),
          desc.kind == NORM_POOL_MAX ? kExact : kWeightedMean,
          {x},
          output};
}

Case stridedCopyCase(const NormStridedCopyDesc &desc, const Tensor &x, const Shape &shape,
                     const Format &output) {
  return {join("strided_copy axes=", toString(Shape(desc.axes, desc.axes + shape.size())),
               " starts=", perAxis(desc.starts, shape.size()),
               " steps=", perAxis(desc.steps, shape.size())),
          creator(normCreateStridedCopy, desc),
          reference::stridedCopy(desc, x, shape),
          kExact,
          {x},
          output};
}

Case reduceCase(const NormReduceDesc &desc, const Tensor &x, const Format &output) {
  return {join("reduce kind=", desc.kind, " axes=", desc.axes),
          creator(normCreateReduce, desc),
          reference::reduce(desc, x),
          desc.kind == NORM_REDUCE_MAX ? kExact : kReduction,
          {x},
          output};
}

Case softmaxCase(int axis, const Tensor &x, const Format &output) {
  return {join("softmax axis=", axis),
          creator(normCreateSoftmax, {.axis = axis}),
          reference::softmax(axis, x),
          kReduction,
          {x},
          output};
}

Case matmulCase(const NormMatmulDesc &desc, std::vector<Tensor> inputs, const Format &output) {
  const Array *bias = inputs.size() > 2 ? &inputs[2] : nullptr;
  return {join("matmul transposed=", desc.transposeA, ',', desc.transposeB,
               " activation=", desc.activation.kind),
          creator(normCreateMatmul, desc),
          reference::matmul(desc, inputs[0], Tensor(inputs[1], {inputs[0].format.type}), bias),
          desc.allowTf32 ? kTf32Convolution : kConvolution,
          std::move(inputs),
          output};
}

Case convolutionCase(const NormConvolutionDesc &desc, std::vector<Tensor> inputs,
                     const Format &output) {
  const Array *bias = inputs.size() > 2 ? &inputs[2] : nullptr;
  return {join(desc.transposed ? "transposed " : "", "convolution groups=", desc.groups,
               windowLabel(desc.window, inputs[0].shape), " activation=", desc.activation.kind),
          creator(normCreateConvolution, desc),
          reference::convolution(desc, inputs[0], inputs[1], bias),
          desc.allowTf32 ? kTf32Convolution : kConvolution,
          std::move(inputs),
          output};
}

Case fusedConvolutionCase(const NormFusedConvolutionDesc &desc, std::vector<Tensor> inputs,
                          const Format &output) {
  const Tensor &filter = inputs[0];
  std::string label = join(desc.transposed ? "transposed " : "", "fused convolution",
                           windowLabel(desc.window, filter.shape), " mode=", desc.padMode,
                           " activation=", desc.activation.kind, " groups=", desc.groups);
  std::vector<Array> loaded;
  bool hasNormalisedSource = false;
  size_t next = desc.hasBias ? 2 : 1;
  const Tensor *residual = desc.hasResidual ? &inputs[next++] : nullptr;
  label += join(residual ? " residual" : "", desc.sourceHasResidual ? " sum" : "");
  std::optional<Case::Sum> sum;
  for (const NormSource &source : std::span(desc.sources, desc.sourceCount)) {
    const Tensor &x = inputs[next++];
    label += join(" source(activation=", source.activation.kind, " upsampling=",
                  toString(Shape(source.upsampling, source.upsampling + x.shape.size() - 2)), ')');
    if (!source.hasCoefficients) {
      loaded.push_back(Tensor(x, {filter.format.type}));
      continue;
    }
    hasNormalisedSource = true;
    const Tensor *added = desc.sourceHasResidual ? &inputs[next++] : nullptr;
    const Expected applied =
        reference::apply({.activation = source.activation,
                          .finalActivation = desc.sourceFinalActivation,
                          .activationBeta = desc.sourceActivationBetas[&source - desc.sources],
                          .finalActivationBeta = desc.sourceFinalActivationBeta},
                         x, inputs[next++], added);
    if (added)
      sum = {applied, next - 3};
    loaded.push_back({x.shape, applied.values});
  }
  Tolerance tolerance = fusedConvolutionTolerance(filter.format.type, hasNormalisedSource);
  if (desc.allowTf32 && filter.format.type == NORM_F32)
    tolerance.relative = kTf32Convolution.relative;
  // The sum is stored in the source's type.
  if (sum && inputs[sum->like].format.type != filter.format.type)
    tolerance.relative += ulp(inputs[sum->like].format.type, 1);
  Case test{label,
            creator(normCreateFusedConvolution, desc),
            reference::fusedConvolution(desc, loaded, filter, desc.hasBias ? &inputs[1] : nullptr,
                                        residual),
            tolerance,
            std::move(inputs),
            output};
  test.sum = sum;
  test.findsExtremes = desc.hasExtremes != 0;
  if (next < test.inputs.size())
    test.coefficients = {{.epsilon = desc.epsilon, .groups = desc.groups}, true};
  return test;
}

} // namespace normtest
