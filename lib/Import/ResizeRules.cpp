#include "Import/Rules.h"

#include "Dialect/OpSupport.h"
#include "Import/HostArithmetic.h"
#include "Import/Integers.h"
#include "Import/Resampling.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace mlir::norm::importer {
namespace {

/// Of every axis. There are no scales if the node gives sizes.
struct ResizeTarget {
  SmallVector<Size> sizes;
  SmallVector<float> scales;
};

/// Before opset 11 a wanted size could only be written as a scale: that size over the input's.
Size sizeBehindScale(Node &node, const Scalar &scale, const Size &input) {
  if (!scale.dynamic && scale.real == 1)
    return input;
  if (!scale.dynamic && input.isStatic() && std::isfinite(scale.real) && scale.real > 0)
    if (float size = float(input.staticValue()) * float(scale.real);
        std::abs(size - std::round(size)) <= size * 1e-6F && size < 0x1p44F)
      return std::llround(size);
  auto quotient = scale.dynamic ? scale.dynamic.getDefiningOp<arith::DivFOp>() : nullptr;
  auto asSize = [&](Value real) -> Size {
    APFloat constant(0.F);
    if (matchPattern(real, m_ConstantFloat(&constant)) && constant.isInteger() &&
        !constant.isNegative() && constant.convertToFloat() < 0x1p44F)
      return int64_t(constant.convertToFloat());
    Value source = castSource(real);
    return source ? Size(source, node.builder) : Size();
  };
  Size wanted = quotient ? asSize(quotient.getLhs()) : Size();
  Size divisor = quotient ? asSize(quotient.getRhs()) : Size();
  require((wanted.isStatic() || wanted.dynamicValue()) &&
              divisor.staticValue() == input.staticValue() &&
              divisor.dynamicValue() == input.dynamicValue(),
          "its scales depend on a dynamic size, and are not a size over the input's; fix the size "
          "with --shape");
  return wanted;
}

void keepAspectRatio(Node &node, const Shape &axes, ResizeTarget &target) {
  const unsigned policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || axes.empty())
    return;
  const Shape from = staticShape(node.sizesOf(0)), to = staticShape(target.sizes);
  const auto ratios = llvm::map_to_vector(axes, [&](int64_t axis) {
    require(from[axis] > 0 && to[axis] > 0,
            "keep_aspect_ratio_policy needs static sizes; fix them with --shape");
    return float(to[axis]) / float(from[axis]);
  });
  const float scale = policy == 1 ? *llvm::min_element(ratios) : *llvm::max_element(ratios);
  target.scales.assign(from.size(), 1);
  for (int64_t axis : axes) {
    target.scales[axis] = scale;
    target.sizes[axis] = std::llround(std::min(scale * float(from[axis]), 0x1p50F));
  }
}

ResizeTarget readResizeTarget(Node &node, unsigned scalesInput) {
  ResizeTarget target{node.sizesOf(0), {}};
  Shape axes = Node::axesOrAll(node.integers("axes"), std::ssize(target.sizes));
  const bool isAttribute = node.opset() < 9;
  bool hasScales =
      isAttribute || (node.has(scalesInput) && node.host(scalesInput, "scales").count() > 0);
  bool hasSizes = node.has(3) && node.host(3, "sizes").count() > 0;
  require(hasScales != hasSizes, "it needs either scales or sizes");
  if (hasSizes) {
    SmallVector<Size> sizes = node.sizeList(3, "sizes");
    require(sizes.size() == axes.size(), "it has ", sizes.size(), " sizes for ", axes.size(),
            " axes");
    for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
      require(!size.isStatic() || size.staticValue() >= 0, "it has the size ", size.staticValue());
      target.sizes[axis] = size;
    }
    keepAspectRatio(node, axes, target);
    return target;
  }
  const HostTensor scales = isAttribute ? node.reals("scales") : node.host(scalesInput, "scales");
  require(scales.count() == std::ssize(axes), "it has ", scales.count(), " scales for ",
          axes.size(), " axes");
  if (!scales.isConstant()) {
    for (auto [index, axis] : llvm::enumerate(axes))
      target.sizes[axis] = sizeBehindScale(node, scales[int64_t(index)], target.sizes[axis]);
    return target;
  }
  target.scales.assign(target.sizes.size(), 1);
  for (auto [index, axis] : llvm::enumerate(axes)) {
    float scale = target.scales[axis] = float(scales.number(int64_t(index)));
    require(std::isfinite(scale) && scale > 0, "it has the scale ", scale);
    target.sizes[axis] =
        axis < 2 && scale == 1 ? target.sizes[axis] : target.sizes[axis].scaled(scale);
  }
  return target;
}

/// Before opset 11, ONNX Runtime rounds down where it enlarges, and up where it shrinks. Scales
/// that depend on a dynamic size round down, as in PyTorch, which writes them.
Sampling legacyNearest(ArrayRef<float> scales) {
  bool shrinks = llvm::any_of(scales, [](float scale) { return scale < 1; });
  require(!shrinks || llvm::all_of(scales, [](float scale) { return scale <= 1; }),
          "before opset 11 it cannot both enlarge and shrink");
  return shrinks ? Sampling::nearest_ceil : Sampling::nearest_floor;
}

Resampling readResampling(Node &node, bool isLegacy, const ResizeTarget &target) {
  const unsigned mode = node.choice("mode", {"nearest", "linear", "cubic"});
  Resampling how{.sampling = Sampling::linear, .isCubic = mode == 2};
  if (isLegacy) {
    how.sampling = mode == 0 ? legacyNearest(target.scales) : how.sampling;
    return how;
  }
  how.placement =
      Placement(node.choice("coordinate_transformation_mode",
                            {"asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners",
                             "half_pixel_symmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"},
                            1));
  auto nearest = Sampling(
      node.choice("nearest_mode", {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}, 2));
  how.sampling = mode == 0 ? nearest : how.sampling;
  // It concerns sizes alone.
  node.ignore({"keep_aspect_ratio_policy"});
  how.antialiases = node.integer("antialias", 0) != 0 && mode != 0;
  how.excludesOutside = node.integer("exclude_outside", 0) != 0;
  how.cubicCoefficient = node.real("cubic_coeff_a", -0.75F);
  how.beyondCrop = node.real("extrapolation_value", 0);
  return how;
}

/// For what `norm.resize` does not do.
Value resampleEachAxis(Node &node, const Resampling &how, const ResizeTarget &target) {
  Value result = node.tensor(0);
  const SmallVector<Size> sizes = node.sizesOf(0);
  const Shape axes = Node::axesOrAll(node.integers("axes"), std::ssize(sizes));
  const HostTensor *crop = how.placement == Placement::Crop ? &node.constant(1, "roi") : nullptr;
  require(!crop || crop->count() == 2 * std::ssize(axes),
          "its roi must have two values for each axis");
  for (auto [index, axis] : llvm::enumerate(axes)) {
    ResampledAxis each{axis, sizes[axis].staticValue(), target.sizes[axis].staticValue()};
    if (crop)
      each.crop = {crop->number(int64_t(index)), crop->number(int64_t(index + axes.size()))};
    const bool isUnscaled = target.scales.empty()
                                ? each.from == each.to && sizes[axis].dynamicValue() ==
                                                              target.sizes[axis].dynamicValue()
                                : target.scales[axis] == 1;
    if (isUnscaled && each.crop == ResampledAxis().crop)
      continue;
    require(each.from > 0 && each.to > 0,
            "this kind of resizing needs static sizes above zero; fix them with --shape");
    each.scale = target.scales.empty() ? float(each.to) / float(each.from) : target.scales[axis];
    result = resample(node, result, how, each);
  }
  return result;
}

Item buildResize(Node &node) {
  Value input = node.tensor(0);
  RankedTensorType type = tensorType(input);
  bool isLegacy = node.type() == "Upsample" || node.opset() < 11;
  const ResizeTarget target = readResizeTarget(node, isLegacy ? 1 : 2);
  const Resampling how = readResampling(node, isLegacy, target);
  auto isResized = [&](int64_t axis) {
    return target.scales.empty() ? conflict(target.sizes[axis].staticValue(), type.getDimSize(axis))
                                 : target.scales[axis] != 1;
  };
  if (type.getRank() < 3 || type.getRank() > 5 || isResized(0) || isResized(1) || how.isCubic ||
      how.antialiases || how.placement > Placement::AlignCorners)
    return resampleEachAxis(node, how, target);
  Shape shape = staticShape(target.sizes);
  for (int64_t axis : {0, 1}) {
    require(ShapedType::isDynamic(shape[axis]) || shape[axis] == type.getDimSize(axis),
            "it cannot resize the batch or the channels, from ", toText(type.getShape()), " to ",
            toText(shape), type.isDynamicDim(axis) ? "; fix the size with --shape" : "");
    node.requireEqual(target.sizes[axis], node.sizesOf(0)[axis],
                      "it cannot resize the batch or the channels");
    shape[axis] = type.getDimSize(axis);
  }
  DenseF32ArrayAttr scales;
  if (!target.scales.empty())
    scales = node.builder.getDenseF32ArrayAttr(ArrayRef(target.scales).drop_front(2));
  return node.buildTyped<ResizeOp>(type.clone(shape), input,
                                   dynamicValues(ArrayRef(target.sizes).drop_front(2)),
                                   how.sampling, Coordinates(how.placement), scales);
}

/// Integers that it blends are rounded and saturated.
Item importResize(Node &node) {
  const DataType type = node.input(0).type();
  if (isReal(type) || (node.text("mode", "nearest") == "nearest" &&
                       node.text("coordinate_transformation_mode", "") != "tf_crop_and_resize"))
    return moveElements(node, buildResize, 1);
  Item numbers = node.step("whole", {node.numbers(0)});
  node.replaceInput(0, numbers);
  const auto [lowest, highest] = narrowRange(type).value_or(std::pair(-INFINITY, INFINITY));
  return {node.step("clip", {node.step("round", {buildResize(node).tensor}), lowest, highest}),
          type};
}

} // namespace

ArrayRef<Rule> resizeRules() {
  static constexpr Rule kRules[] = {
      {"Resize", importResize, nullptr,
       "A scale is constant, or a size divided by the input's. Dynamic sizes need nearest or "
       "linear sampling of the "
       "spatial axes at rank 3 to 5, without antialiasing, cropping or a kept aspect ratio."},
      {"Upsample", importResize, nullptr, "As Resize"}};
  return kRules;
}

} // namespace mlir::norm::importer
