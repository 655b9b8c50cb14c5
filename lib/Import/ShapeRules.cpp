// Concat, Pad, and the ops that only change a shape.
#include "Import/Rules.h"

#include <numeric>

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
  // So do static factors, which leaves a dynamic size as the very value that it was.
  auto takeStatic = [](SmallVector<Size> &sizes) {
    Size factor = product(llvm::filter_to_vector(sizes, std::mem_fn(&Size::isStatic)));
    llvm::erase_if(sizes, std::mem_fn(&Size::isStatic));
    return factor.staticValue();
  };
  int64_t above = takeStatic(source), below = takeStatic(divisors);
  int64_t common = std::max<int64_t>(std::gcd(above, below), 1);
  return product(source) * (above / common) / (product(divisors) * (below / common));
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

Item importSqueeze(Node &node) {
  SmallVector<Size> source = node.sizesOf(0), kept;
  std::optional<Shape> given = node.integersOrInput("axes", 1);
  Shape axes = Node::axes(given.value_or(Shape()), std::ssize(source));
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
  Shape axes = Node::axes(given, std::ssize(sizes) + std::ssize(given));
  llvm::sort(axes);
  for (int64_t axis : axes)
    sizes.insert(sizes.begin() + axis, 1);
  return node.reshape(node.input(0), sizes);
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
  Shape axes = Node::axesOrAll(
      node.has(3) ? std::optional(node.integerList(3, "axes")) : std::nullopt, rank);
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

} // namespace

ArrayRef<Rule> shapeRules() {
  static constexpr Rule kRules[] = {
      {"Concat", buildConcat, evaluateConcat, "", Nature::Joins},
      {"Flatten", importFlatten, importFlatten},
      {"Pad", buildPad, nullptr, "The value and the axes are constant", Nature::Moves},
      {"Reshape", importReshape, importReshape},
      {"Squeeze", importSqueeze, importSqueeze, "Without axes, it needs static sizes"},
      {"Unsqueeze", importUnsqueeze, importUnsqueeze},
  };
  return kRules;
}

} // namespace mlir::norm::importer
