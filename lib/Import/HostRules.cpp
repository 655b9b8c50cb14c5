// Ops that make or rearrange host tensors, and have no counterpart in the dialect.
#include "Import/Rules.h"

#include "Import/TensorReader.h"

namespace mlir::norm::importer {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

Item evaluateConstant(Node &node) {
  if (const AttributeProto *value = node.attribute("value", AttributeProto::TENSOR))
    return readTensor(value->t(), node.model.path);
  if (node.hasAttribute("value_float"))
    return node.reals("value_float").reshaped({});
  if (node.hasAttribute("value_floats"))
    return node.reals("value_floats");
  if (std::optional<Shape> list = node.integers("value_ints"))
    return node.fold(TensorProto::INT64, {std::ssize(*list)},
                     [&](int64_t index) { return Scalar{(*list)[index]}; });
  require(node.hasAttribute("value_int"), "it has no value that is a dense tensor of numbers");
  return node.fold(TensorProto::INT64, {},
                   [&](int64_t) { return Scalar{node.integer("value_int")}; });
}

Item evaluateConstantOfShape(Node &node) {
  Shape shape = node.integerList(0, "shape");
  if (!node.hasAttribute("value"))
    return node.fold(TensorProto::FLOAT, shape, [](int64_t) { return Scalar{}; });
  HostTensor value = node.reals("value").reshaped({});
  return node.fold(value.type, shape, [scalar = value[0]](int64_t) { return scalar; });
}

Item evaluateShape(Node &node) {
  SmallVector<Size> sizes = node.sizesOf(0);
  int64_t rank = std::ssize(sizes);
  auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = clamp(node.integer("start", 0)), end = clamp(node.integer("end", rank));
  return node.fold(TensorProto::INT64, {std::max<int64_t>(end - start, 0)}, [&](int64_t index) {
    const Size &size = sizes[start + index];
    return Scalar{.integer = size.staticValue(), .dynamic = size.dynamicValue()};
  });
}

Item evaluateGather(Node &node) {
  const HostTensor &data = node.host(0), &indices = node.constant(1, "indices");
  require(!isReal(indices.type), "its indices must be integers");
  int64_t axis = Node::axis(node.integer("axis", 0), data.rank()), size = data.shape[axis];
  ArrayRef<int64_t> inner = ArrayRef(data.shape).drop_front(axis + 1);
  Shape shape(ArrayRef(data.shape).take_front(axis));
  llvm::append_range(shape, indices.shape);
  llvm::append_range(shape, inner);
  int64_t run = countElements(inner), picks = indices.count();
  return node.fold(data.type, shape, [&](int64_t index) {
    int64_t pick = indices[index / run % picks].integer;
    require(pick >= -size && pick < size, "the index ", pick, " is outside an axis of size ", size);
    return data[(index / run / picks * size + (pick + size) % size) * run + index % run];
  });
}

HostTensor readStrided(Node &node, const HostTensor &data, const Shape &shape, int64_t start,
                       ArrayRef<int64_t> strides) {
  Odometer odometer(shape);
  return node.fold(data.type, shape, [&](int64_t) {
    Scalar element = data[start + odometer.offset(strides)];
    odometer.advance();
    return element;
  });
}

Item evaluateSlice(Node &node) {
  const HostTensor &data = node.host(0);
  Shape starts = node.integersOrInput("starts", 1).value_or(Shape());
  Shape ends = node.integersOrInput("ends", 2).value_or(Shape());
  Shape axes =
      node.integersOrInput("axes", 3).value_or(llvm::to_vector(llvm::seq(std::ssize(starts))));
  Shape steps = node.has(4) ? node.integerList(4, "steps") : Shape(starts.size(), 1);
  require(llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}),
          "its starts, ends, axes and steps differ in length");
  Shape shape = data.shape, strides = stridesOf(shape);
  int64_t offset = 0;
  for (auto [start, end, given, step] : llvm::zip_equal(starts, ends, axes, steps)) {
    require(step != 0, "a step is zero");
    int64_t axis = Node::axis(given, data.rank()), size = shape[axis], back = step < 0 ? 1 : 0;
    if (size == 0)
      continue;
    int64_t first = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - back);
    int64_t last = std::clamp<int64_t>(end < 0 ? end + size : end, -back, size - back);
    step = std::clamp(step, -size, size);
    shape[axis] = std::max<int64_t>(llvm::divideCeilSigned(last - first, step), 0);
    offset += first * strides[axis];
    strides[axis] *= shape[axis] > 1 ? step : 0;
  }
  return readStrided(node, data, shape, offset, strides);
}

Item evaluateTranspose(Node &node) {
  const HostTensor &data = node.host(0);
  auto axes = llvm::to_vector(llvm::seq(data.rank()));
  Shape order = node.integers("perm").value_or(llvm::to_vector(llvm::reverse(axes)));
  require(std::ranges::is_permutation(order, axes), toText(order), " is no order of the axes of ",
          toText(data.shape));
  Shape shape, strides, original = stridesOf(data.shape);
  for (int64_t axis : order) {
    shape.push_back(data.shape[axis]);
    strides.push_back(original[axis]);
  }
  return readStrided(node, data, shape, 0, strides);
}

} // namespace

ArrayRef<Rule> hostRules() {
  static constexpr Rule kRules[] = {
      {"Constant", nullptr, evaluateConstant},
      {"ConstantOfShape", nullptr, evaluateConstantOfShape},
      {"Gather", nullptr, evaluateGather},
      {"Shape", evaluateShape, evaluateShape},
      {"Slice", nullptr, evaluateSlice},
      {"Transpose", nullptr, evaluateTranspose},
  };
  return kRules;
}

} // namespace mlir::norm::importer
