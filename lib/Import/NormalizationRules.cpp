// Instance norm and group norm, as ONNX and TensorRT's plugins spell them.
#include "Import/Rules.h"

#include <cmath>

namespace mlir::norm::importer {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

Value instanceNorm(Node &node, Value scale, Value bias, float epsilon,
                   std::optional<int64_t> groups = {}, ActivationAttr activation = {}) {
  Value input = node.tensor(0);
  return node.build<InstanceNormOp>(
      input, input, scale, bias, Value(), node.builder.getF32FloatAttr(epsilon),
      groups ? node.builder.getI64IntegerAttr(*groups) : nullptr, activation, ActivationAttr());
}

Item buildInstanceNorm(Node &node) {
  Value scale = node.tensor(1);
  return instanceNorm(node, scale, node.tensor(2), node.real("epsilon", kDefaultEpsilon));
}

int64_t channelsOf(Node &node) {
  SmallVector<Size> sizes = node.sizesOf(0);
  return sizes.size() > 1 ? sizes[1].staticValue() : ShapedType::kDynamic;
}

/// Repeats a parameter of each group for each of its channels.
Value perChannel(Node &node, unsigned index, int64_t groups) {
  int64_t channels = channelsOf(node);
  require(groups > 0 && channels > 0 && channels % groups == 0, groups,
          " groups must divide a static number of channels");
  Shape given = staticShape(node.sizesOf(index));
  require(given == Shape{groups}, "before opset 21, input ", index,
          " has one value for each of the ", groups, " groups, but its shape is ", toText(given));
  if (const std::optional<HostTensor> &host = node.input(index).host)
    return node.materialize(node.fold(host->type, {channels}, [&](int64_t channel) {
      return (*host)[channel / (channels / groups)];
    }));
  Item row = node.reshape(node.input(index), {1, 1, groups});
  Item repeated = node.buildTyped<ResizeOp>(tensorType(row.tensor).clone({1, 1, channels}),
                                            row.tensor, ValueRange(), Sampling::nearest_half_down,
                                            Coordinates::half_pixel, DenseF32ArrayAttr());
  return node.reshape(repeated, {channels}).tensor;
}

Item buildGroupNorm(Node &node) {
  int64_t groups = node.integer("num_groups");
  // The statistics are always f32 or better.
  node.ignore({"stash_type"});
  auto parameter = [&](unsigned index) {
    return node.opset() < 21 ? perChannel(node, index, groups) : node.tensor(index);
  };
  Value scale = parameter(1);
  return instanceNorm(node, scale, parameter(2), node.real("epsilon", kDefaultEpsilon), groups);
}

Item buildGroupNormPlugin(Node &node) {
  Value scale = node.tensor(1), bias = node.tensor(2);
  return instanceNorm(node, scale, bias, node.real("eps", kDefaultEpsilon),
                      node.integer("num_groups"));
}

Value perChannelAttribute(Node &node, StringRef name) {
  HostTensor values = node.reals(name);
  int64_t channels = channelsOf(node);
  require(ShapedType::isDynamic(channels) || values.count() == channels, "the attribute '", name,
          "' has ", values.count(), " values but the input has ", channels, " channels");
  return node.materialize(std::move(values));
}

Item buildInstanceNormPlugin(Node &node) {
  Value scale = perChannelAttribute(node, "scales"), bias = perChannelAttribute(node, "bias");
  float alpha = node.real("alpha", 0);
  require(std::isfinite(alpha), "the attribute 'alpha' must be finite");
  ActivationAttr activation;
  if (node.integer("relu", 0) > 0)
    activation =
        ActivationAttr::get(node.builder.getContext(),
                            alpha == 0 ? ActivationKind::relu : ActivationKind::leaky_relu, alpha);
  return instanceNorm(node, scale, bias, node.real("epsilon", kDefaultEpsilon), std::nullopt,
                      activation);
}

} // namespace

ArrayRef<Rule> normalizationRules() {
  static constexpr Rule kRules[] = {
      {"GroupNormalization", buildGroupNorm},
      {.type = "GroupNormalizationPlugin", .build = buildGroupNormPlugin, .isPlugin = true},
      {"InstanceNormalization", buildInstanceNorm},
      {.type = "InstanceNormalization_TRT", .build = buildInstanceNormPlugin, .isPlugin = true},
      {.type = "INSTNORM3D_TRT", .build = buildInstanceNormPlugin, .isPlugin = true},
      {.type = "TRTInstanceNormalization", .build = buildInstanceNorm, .isPlugin = true},
  };
  return kRules;
}

} // namespace mlir::norm::importer
