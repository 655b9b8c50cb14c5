// Concat, Pad, Resize, and the ops that only change a shape.
#include "Import/Rules.h"

#include <cmath>

namespace mlir::norm::importer {
namespace {

Item buildConcat(Node &node) {
  Value first = node.tensor(0);
  auto inputs = llvm::map_to_vector(llvm::seq(node.inputCount()),
                                    [&](unsigned index) { return node.tensor(index); });
  int64_t axis = Node::axis(node.integer("axis"), tensorType(first).getRank());
  return node.build<ConcatOp>(first, inputs, axis);
}

Item evaluateConcat(Node &node) {
  const HostTensor &first = node.host(0);
  int64_t axis = Node::axis(node.integer("axis"), first.rank());
  Shape shape = first.shape;
  shape[axis] = 0;
  for (unsigned index = 0; index < node.inputCount(); ++index) {
    const HostTensor &part = node.host(index);
    Shape expected = first.shape;
    if (part.rank() == first.rank())
      expected[axis] = part.shape[axis];
    require(part.type == first.type && part.shape == expected, "cannot join ", nameOf(first.type),
            ' ', toText(first.shape), " and ", nameOf(part.type), ' ', toText(part.shape));
    shape[axis] += part.shape[axis];
  }
  int64_t inner = countElements(ArrayRef(shape).drop_front(axis + 1)), row = 0, column = 0;
  unsigned part = 0;
  auto length = [&] { return node.host(part).shape[axis] * inner; };
  return node.fold(first.type, shape, [&](int64_t) {
    for (; column == length(); column = 0) {
      part = (part + 1) % node.inputCount();
      row += part == 0 ? 1 : 0;
    }
    return node.host(part)[row * length() + column++];
  });
}

Size product(ArrayRef<Size> sizes) {
  Size total = 1;
  for (const Size &size : sizes)
    total = total * size;
  return total;
}

/// The size that -1 stands for. Dynamic sizes on both sides cancel, which can leave it static.
Size remainingSize(SmallVector<Size> source, ArrayRef<Size> others) {
  SmallVector<Size> divisors;
  for (const Size &size : others) {
    auto *same = llvm::find_if(source, [&](const Size &candidate) {
      return !size.isStatic() && candidate.dynamicValue() == size.dynamicValue();
    });
    if (same == source.end())
      divisors.push_back(size);
    else
      source.erase(same);
  }
  return product(source) / product(divisors);
}

Item importReshape(Node &node) {
  SmallVector<Size> source = node.sizesOf(0), sizes = node.sizeList(1, "shape"), others;
  bool keepsZeros = node.integer("allowzero", 0) != 0;
  Size *open = nullptr;
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    if (size.staticValue() == 0 && !keepsZeros) {
      require(axis < source.size(), "its shape copies axis ", axis, " of a tensor of rank ",
              source.size());
      size = source[axis];
    }
    if (size.staticValue() == -1 && !open)
      open = &size;
    else
      others.push_back(size);
  }
  if (open)
    *open = remainingSize(source, others);
  return node.reshape(node.input(0), sizes);
}

Item importFlatten(Node &node) {
  SmallVector<Size> sizes = node.sizesOf(0);
  int64_t axis = node.integer("axis", 1), rank = std::ssize(sizes);
  axis = axis == rank ? rank : Node::axis(axis, rank);
  return node.reshape(node.input(0), {product(ArrayRef(sizes).take_front(axis)),
                                      product(ArrayRef(sizes).drop_front(axis))});
}

/// Counted from the front, in the order given.
Shape distinctAxes(ArrayRef<int64_t> given, int64_t rank) {
  Shape axes;
  for (int64_t axis : given) {
    require(!llvm::is_contained(axes, Node::axis(axis, rank)), "axis ", axis, " is listed twice");
    axes.push_back(Node::axis(axis, rank));
  }
  return axes;
}

Item importSqueeze(Node &node) {
  SmallVector<Size> source = node.sizesOf(0), kept;
  std::optional<Shape> given = node.integersOrInput("axes", 1);
  Shape axes = distinctAxes(given.value_or(Shape()), std::ssize(source));
  for (auto [axis, size] : llvm::enumerate(source)) {
    require(given || size.isStatic(), "without axes, its rank would depend on a dynamic size");
    if (given ? !llvm::is_contained(axes, int64_t(axis)) : size.staticValue() != 1)
      kept.push_back(size);
    else
      require(!size.isStatic() || size.staticValue() == 1, "axis ", axis, " has size ",
              size.staticValue(), ", not 1");
  }
  return node.reshape(node.input(0), kept);
}

Item importUnsqueeze(Node &node) {
  SmallVector<Size> sizes = node.sizesOf(0);
  Shape given = node.integersOrInput("axes", 1).value_or(Shape());
  require(!given.empty() && given.size() <= NORM_MAX_RANK, "it needs 1 to ", int{NORM_MAX_RANK},
          " axes");
  Shape axes = distinctAxes(given, std::ssize(sizes) + std::ssize(given));
  llvm::sort(axes);
  for (int64_t axis : axes)
    sizes.insert(sizes.begin() + axis, 1);
  return node.reshape(node.input(0), sizes);
}

Shape axesOrAll(const std::optional<Shape> &given, int64_t rank) {
  return given ? distinctAxes(*given, rank) : llvm::to_vector(llvm::seq(rank));
}

Item buildPad(Node &node) {
  Value input = node.tensor(0);
  int64_t rank = tensorType(input).getRank();
  auto mode = PadMode(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  SmallVector<Size> pads = node.has(1)
                               ? node.sizeList(1, "pads")
                               : llvm::to_vector_of<Size>(node.integers("pads").value_or(Shape()));
  float value = node.real("value", 0);
  if (node.has(2) && node.constant(2, "value").count() > 0)
    value = float(node.constant(2, "value").reshaped({}).number(0));
  Shape axes =
      axesOrAll(node.has(3) ? std::optional(node.integerList(3, "axes")) : std::nullopt, rank);
  require(pads.size() == 2 * axes.size(), "it has ", pads.size(), " pads for ", axes.size(),
          " axes");
  SmallVector<Size> before(rank, 0), after(rank, 0);
  for (auto [index, axis] : llvm::enumerate(axes)) {
    before[axis] = pads[index];
    after[axis] = pads[axes.size() + index];
  }
  return node.build<PadOp>(input, input, dynamicValues(before), dynamicValues(after), mode,
                           staticShape(before), staticShape(after), APFloat(value));
}

/// Of every axis. There are no scales if the node gives sizes.
struct ResizeTarget {
  SmallVector<Size> sizes;
  SmallVector<float> scales;
};

ResizeTarget readResizeTarget(Node &node, unsigned scalesInput) {
  ResizeTarget target{node.sizesOf(0), {}};
  Shape axes = axesOrAll(node.integers("axes"), std::ssize(target.sizes));
  bool hasScales = node.has(scalesInput) && node.host(scalesInput, "scales").count() > 0;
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
    return target;
  }
  const HostTensor &scales = node.constant(scalesInput, "scales");
  require(scales.count() == std::ssize(axes), "it has ", scales.count(), " scales for ",
          axes.size(), " axes");
  target.scales.assign(target.sizes.size(), 1);
  for (auto [index, axis] : llvm::enumerate(axes)) {
    float scale = target.scales[axis] = float(scales.number(int64_t(index)));
    require(std::isfinite(scale) && scale > 0, "it has the scale ", scale);
    require(axis >= 2 || scale == 1, "it cannot resize the batch or the channels");
    target.sizes[axis] = axis < 2 ? target.sizes[axis] : target.sizes[axis].scaled(scale);
  }
  return target;
}

/// Before opset 11, ONNX Runtime rounds down where it enlarges, and up where it shrinks.
Sampling legacyNearest(ArrayRef<float> scales) {
  bool shrinks = llvm::any_of(scales, [](float scale) { return scale < 1; });
  require(!shrinks || llvm::all_of(scales, [](float scale) { return scale <= 1; }),
          "before opset 11 it cannot both enlarge and shrink");
  return shrinks ? Sampling::nearest_ceil : Sampling::nearest_floor;
}

Item buildResize(Node &node) {
  Value input = node.tensor(0);
  RankedTensorType type = tensorType(input);
  require(type.getRank() >= 3, "its input has rank ", type.getRank(), " but must have rank 3 to 5");
  bool isLegacy = node.type() == "Upsample" || node.opset() < 11;
  bool isLinear = node.choice("mode", {"nearest", "linear"}) == 1;
  ResizeTarget target = readResizeTarget(node, isLegacy ? 1 : 2);
  Coordinates coordinates = Coordinates::asymmetric;
  Sampling sampling = Sampling::linear;
  if (!isLegacy) {
    coordinates = Coordinates(
        node.choice("coordinate_transformation_mode",
                    {"asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"}, 1));
    auto nearest = Sampling(node.choice(
        "nearest_mode", {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}, 2));
    sampling = isLinear ? sampling : nearest;
    node.choice("keep_aspect_ratio_policy", {"stretch"});
    node.expect("antialias", 0);
    // These only affect cubic sampling and cropping.
    node.ignore({"cubic_coeff_a", "exclude_outside", "extrapolation_value"});
  } else if (!isLinear) {
    sampling = legacyNearest(target.scales);
  }
  Shape shape = staticShape(target.sizes);
  for (int64_t axis : {0, 1}) {
    require(ShapedType::isDynamic(shape[axis]) || shape[axis] == type.getDimSize(axis),
            "it cannot resize the batch or the channels, from ", toText(type.getShape()), " to ",
            toText(shape), type.isDynamicDim(axis) ? "; fix the size with --shape" : "");
    shape[axis] = type.getDimSize(axis);
  }
  DenseF32ArrayAttr scales;
  if (!target.scales.empty())
    scales = node.builder.getDenseF32ArrayAttr(ArrayRef(target.scales).drop_front(2));
  return node.buildTyped<ResizeOp>(type.clone(shape), input,
                                   dynamicValues(ArrayRef(target.sizes).drop_front(2)), sampling,
                                   coordinates, scales);
}

} // namespace

ArrayRef<Rule> shapeRules() {
  static constexpr Rule kRules[] = {
      {"Concat", buildConcat, evaluateConcat},
      {"Flatten", importFlatten, importFlatten},
      {"Pad", buildPad},
      {"Reshape", importReshape, importReshape},
      {"Resize", buildResize},
      {"Squeeze", importSqueeze, importSqueeze},
      {"Unsqueeze", importUnsqueeze, importUnsqueeze},
      {"Upsample", buildResize},
  };
  return kRules;
}

} // namespace mlir::norm::importer
