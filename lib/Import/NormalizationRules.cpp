// Instance, group and batch norm, as ONNX and TensorRT's plugins spell them.
#include "Import/Rules.h"

#include "mlir/IR/TypeUtilities.h"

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
  Value column = node.reshape(node.tensor(index), {groups, 1});
  Value repeated =
      node.buildTyped<StridedCopyOp>(tensorType(column).clone({groups, channels / groups}), column,
                                     ValueRange(), ValueRange(), Shape{0, 0}, Shape{1, 1});
  return node.reshape(repeated, {channels});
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
                      node.integer("num_groups", 1));
}

/// The gain and the offset of each channel, for a batch norm's stored statistics.
std::pair<Value, Value> batchNormTerms(Node &node, float epsilon, ArrayRef<Size> sizes) {
  if (!llvm::all_of(llvm::seq(1U, 5U), [&](unsigned index) { return node.isConstant(index); })) {
    Value variance = node.buildBinary<AddOp>(node.tensor(4), node.scalar(epsilon));
    Value gain = node.buildBinary<DivOp>(node.tensor(1), node.build<SqrtOp>(variance, variance));
    Value offset =
        node.buildBinary<SubOp>(node.tensor(2), node.buildBinary<MulOp>(node.tensor(3), gain));
    return {node.reshape(gain, sizes), node.reshape(offset, sizes)};
  }
  auto gainOf = [&](int64_t channel) {
    return node.host(1).number(channel) / std::sqrt(node.host(4).number(channel) + epsilon);
  };
  auto term = [&](auto compute) {
    return node.materialize(
        node.fold(onnx::TensorProto::FLOAT, staticShape(sizes),
                  [&](int64_t channel) { return Scalar{.real = compute(channel)}; }));
  };
  return {term(gainOf), term([&](int64_t channel) {
            return node.host(2).number(channel) - node.host(3).number(channel) * gainOf(channel);
          })};
}

/// On the batch's own statistics it is an instance norm of all the samples as one.
Value normalizeBatch(Node &node, float epsilon) {
  const Value input = node.tensor(0), scale = node.tensor(1), bias = node.tensor(2);
  const SmallVector<Size> sizes = node.sizesOf(0);
  const float momentum = node.real("momentum", 0.9F);
  const Size pixels = product(ArrayRef(sizes).drop_front(2));
  const Value samples = node.reshape(input, {sizes[0], sizes[1], pixels});
  auto meanOf = [&](Value terms) {
    return node.build<ReduceOp>(terms, terms, ReduceKind::mean, Shape{0, 2});
  };
  const Value mean = meanOf(samples), centred = node.step("sub", {samples, mean});
  for (auto [index, measured] :
       {std::pair(3, mean), std::pair(4, meanOf(node.step("mul", {centred, centred})))}) {
    const Value stored = node.tensor(index), kept = node.step("mul", {stored, momentum});
    const Value added = node.step("mul", {node.reshape(measured, {sizes[1]}), 1 - momentum});
    node.furtherOutputs.push_back(
        node.step("add", {kept, added}, tensorType(stored).getElementType()));
  }
  if (sizes[0].staticValue() == 1 && sizes.size() >= 3 && sizes.size() <= 5)
    return instanceNorm(node, scale, bias, epsilon);
  auto swapped = [&](Value tensor) {
    return node.build<TransposeOp>(tensor, tensor, Shape{1, 0, 2});
  };
  const Value joined = node.reshape(swapped(samples), {1, sizes[1], sizes[0] * pixels});
  const Value normalised = node.build<InstanceNormOp>(
      joined, joined, scale, bias, Value(), node.builder.getF32FloatAttr(epsilon), IntegerAttr(),
      ActivationAttr(), ActivationAttr());
  return node.reshape(swapped(node.reshape(normalised, {sizes[1], sizes[0], pixels})), sizes);
}

Item buildBatchNorm(Node &node) {
  Value input = node.tensor(0);
  SmallVector<Size> sizes = node.sizesOf(0);
  require(sizes.size() >= 2, "its input has rank ", sizes.size(), " but must have rank 2 or more");
  float epsilon = node.real("epsilon", kDefaultEpsilon);
  require(std::isfinite(epsilon) && epsilon >= 0, "epsilon must be finite and not negative");
  // It concerns training alone.
  node.ignore({"momentum"});
  if (node.opset() < 9)
    node.expect("spatial", 1);
  Size channels = sizes[1];
  for (unsigned index = 1; index < 5; ++index) {
    Shape given = staticShape(node.sizesOf(index));
    require(succeeded(verifyCompatibleShape(given, channels.staticValue())), "input ", index,
            " is ", toText(given), " but must have one value for each of the channels of ",
            toText(staticShape(sizes)));
    node.requireEqual(node.sizesOf(index)[0], channels,
                      "input " + Twine(index) + " must have one value for each channel");
    channels = ShapedType::isStatic(given[0]) ? given[0] : channels;
  }
  // Before opset 14, the further outputs are what asks for training.
  if (node.opset() < 14 ? node.outputCount() > 1 : node.integer("training_mode", 0) != 0)
    return normalizeBatch(node, epsilon);
  llvm::fill(sizes, 1);
  sizes[1] = channels;
  auto [gain, offset] = batchNormTerms(node, epsilon, sizes);
  return node.buildBinary<AddOp>(node.buildBinary<MulOp>(input, gain), offset);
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
      {"BatchNormalization", buildBatchNorm},
      {"GroupNormalization", buildGroupNorm, nullptr,
       "Rank 3 to 5. Scale and bias are per group before opset 21, and then per channel."},
      {.type = "GroupNormalizationPlugin", .build = buildGroupNormPlugin, .isPlugin = true},
      {"InstanceNormalization", buildInstanceNorm, nullptr, "Rank 3 to 5"},
      {.type = "InstanceNormalization_TRT", .build = buildInstanceNormPlugin, .isPlugin = true},
      {.type = "INSTNORM3D_TRT", .build = buildInstanceNormPlugin, .isPlugin = true},
      {.type = "TRTInstanceNormalization", .build = buildInstanceNorm, .isPlugin = true},
  };
  return kRules;
}

} // namespace mlir::norm::importer
