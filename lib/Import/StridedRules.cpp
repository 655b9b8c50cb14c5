// The ops that pick elements by strides: of a host tensor now, or of any other when the model runs.
#include "Import/Integers.h"
#include "Import/Rules.h"
#include "Import/Strides.h"

namespace mlir::norm::importer {
namespace {

HostTensor evaluateStrided(Node &node, const HostTensor &data, const Strides &read) {
  Shape shape = staticShape(read.sizes), starts = staticShape(read.starts);
  if (data.count() == 1)
    return node.fold(data.type, shape, [only = data[0]](int64_t) { return only; });
  Shape strides = stridesOf(data.shape);
  Odometer odometer(shape);
  return node.fold(data.type, shape, [&](int64_t) {
    int64_t offset = 0;
    for (auto [axis, index] : llvm::enumerate(odometer.position))
      offset += (starts[axis] + index * read.steps[axis]) % data.shape[axis] * strides[axis];
    odometer.advance();
    return data[offset];
  });
}

/// Longer than any axis.
constexpr int64_t kBeyondAnyAxis = int64_t{1} << 48;

/// Counts from the end if it is negative, and is then clamped to `lowest` to `size + slack`.
Size sliceBound(const Size &given, const Size &size, int64_t lowest, int64_t slack) {
  if (given.isStatic() && given.staticValue() >= kBeyondAnyAxis)
    return size + slack;
  if (given.staticValue() == 0 && slack == 0)
    return 0;
  Size isNegative = min(max(Size(0) - max(given, -1), 0), 1);
  Size index = isNegative.staticValue() == 0 ? given : given + size * isNegative;
  return min(max(index, lowest), size + slack);
}

SmallVector<Size> sliceBounds(Node &node, StringRef name, unsigned index) {
  if (node.has(index))
    return node.sizeList(index, name);
  return llvm::to_vector_of<Size>(node.integers(name).value_or(Shape()));
}

Item importSlice(Node &node) {
  Strides read(node.sizesOf(0));
  SmallVector<Size> starts = sliceBounds(node, "starts", 1), ends = sliceBounds(node, "ends", 2);
  Shape axes = Node::axes(
      node.integersOrInput("axes", 3).value_or(llvm::to_vector(llvm::seq(std::ssize(starts)))),
      std::ssize(read.sizes));
  Shape steps = node.has(4) ? node.integerList(4, "steps") : Shape(starts.size(), 1);
  require(llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}),
          "its starts, ends, axes and steps differ in length");
  for (auto [start, end, axis, step] : llvm::zip_equal(starts, ends, axes, steps)) {
    require(step != 0, "a step is zero");
    step = std::clamp(step, -kBeyondAnyAxis, kBeyondAnyAxis);
    int64_t slack = step < 0 ? -1 : 0;
    Size first = sliceBound(start, read.sizes[axis], 0, slack);
    Size last = sliceBound(end, read.sizes[axis], slack, slack);
    Size distance = first.staticValue() == 0 && step > 0
                        ? last
                        : max(step > 0 ? last - first : first - last, 0);
    read.sizes[axis] = (distance + (std::abs(step) - 1)) / std::abs(step);
    read.starts[axis] = first;
    read.steps[axis] = step;
  }
  return copyStrided(node, node.input(0), read);
}

void requireNotNegative(ArrayRef<Size> sizes, StringRef role) {
  for (const Size &size : sizes)
    require(!size.isStatic() || size.staticValue() >= 0, "there is a negative size in its ", role,
            ' ', toText(staticShape(sizes)));
}

/// The copy would repeat or cut an axis of any other size than 1 too.
Size expandDynamic(ImplicitLocOpBuilder &builder, size_t axis, const Size &size,
                   const Size &wanted) {
  Size result = size.isStatic() ? size : wanted.isStatic() ? wanted : max(size, wanted);
  Size repeated = size.isStatic() ? wanted : wanted.isStatic() ? size : min(size, wanted);
  assertAny(builder, {isEqual(builder, size, wanted), isEqual(builder, repeated, 1)},
            "cannot expand axis " + Twine(axis) +
                ": its size and the one asked for must be equal, or one of them must be 1");
  return result;
}

Item importExpand(Node &node) {
  SmallVector<Size> sizes = node.sizesOf(0), wanted = node.sizeList(1, "shape");
  requireNotNegative(wanted, "shape");
  size_t given = sizes.size(), rank = std::max(given, wanted.size());
  sizes.insert(sizes.begin(), rank - given, 1);
  wanted.insert(wanted.begin(), rank - wanted.size(), 1);
  Item raised = rank == given ? node.input(0) : node.reshape(node.input(0), sizes);
  for (auto [axis, size, other] : llvm::enumerate(sizes, wanted)) {
    if (size.staticValue() == 1 || other.staticValue() == 1)
      size = size.staticValue() == 1 ? other : size;
    else if (size.isStatic() && other.isStatic())
      require(size.staticValue() == other.staticValue(), "cannot expand ",
              toText(staticShape(node.sizesOf(0))), " to ", toText(staticShape(wanted)));
    else
      size = expandDynamic(node.builder, axis, size, other);
  }
  return copyStrided(node, raised, Strides(sizes));
}

Item importTile(Node &node) {
  SmallVector<Size> sizes = node.sizesOf(0), repeats = node.sizeList(1, "repeats");
  requireNotNegative(repeats, "repeats");
  require(repeats.size() == sizes.size(), "it has ", repeats.size(), " repeats for ", sizes.size(),
          " axes");
  for (auto [size, count] : llvm::zip_equal(sizes, repeats))
    size = size * count;
  return copyStrided(node, node.input(0), Strides(sizes));
}

Item importConstantOfShape(Node &node) {
  SmallVector<Size> sizes = node.sizeList(0, "shape");
  Shape single(sizes.size(), 1);
  Item value = node.hasAttribute("value")
                   ? node.reals("value").reshaped(single)
                   : node.fold(onnx::TensorProto::FLOAT, single, [](int64_t) { return Scalar{}; });
  requireNotNegative(sizes, "shape");
  return copyStrided(node, value, Strides(sizes));
}

Shape readPermutation(Node &node) {
  Shape shape = staticShape(node.sizesOf(0));
  auto axes = llvm::to_vector(llvm::seq(std::ssize(shape)));
  Shape order = node.integers("perm").value_or(llvm::to_vector(llvm::reverse(axes)));
  require(std::ranges::is_permutation(order, axes), toText(order), " is no order of the axes of ",
          toText(shape));
  return order;
}

Item buildTranspose(Node &node) {
  Value input = node.tensor(0);
  return node.build<TransposeOp>(input, input, readPermutation(node));
}

Item evaluateTranspose(Node &node) {
  const HostTensor &data = node.host(0);
  Shape shape, strides, original = stridesOf(data.shape);
  for (int64_t axis : readPermutation(node)) {
    shape.push_back(data.shape[axis]);
    strides.push_back(original[axis]);
  }
  Odometer odometer(shape);
  return node.fold(data.type, shape, [&](int64_t) {
    Scalar element = data[odometer.offset(strides)];
    odometer.advance();
    return element;
  });
}

} // namespace

Item copyStrided(Node &node, Item &input, const Strides &read) {
  Shape shape = staticShape(read.sizes);
  if (input.host && ShapedType::isStaticShape(shape) && dynamicValues(read.starts).empty())
    return evaluateStrided(node, *input.host, read);
  Value tensor = exactNumbers(node, input);
  return {node.buildTyped<StridedCopyOp>(tensorType(tensor).clone(shape), tensor,
                                         dynamicValues(read.starts), dynamicValues(read.sizes),
                                         staticShape(read.starts), read.steps),
          input.type()};
}

ArrayRef<Rule> stridedRules() {
  static constexpr Rule kRules[] = {
      {"ConstantOfShape", importConstantOfShape, importConstantOfShape},
      {"Expand", importExpand, importExpand, "", Nature::Moves},
      {"Slice", importSlice, importSlice, "The axes and steps are constant", Nature::Moves},
      {"Tile", importTile, importTile, "", Nature::Moves},
      {"Transpose", buildTranspose, evaluateTranspose, "", Nature::Moves},
  };
  return kRules;
}

} // namespace mlir::norm::importer
