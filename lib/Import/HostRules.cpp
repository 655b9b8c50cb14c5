// Ops that make or rearrange host tensors, and have no counterpart in the dialect.
#include "Import/Rules.h"

#include "Import/HostArithmetic.h"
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

} // namespace

ArrayRef<Rule> hostRules() {
  static constexpr Rule kRules[] = {
      {"Constant", nullptr, evaluateConstant, "Dense tensors of numbers"},
      {"Equal", nullptr, [](Node &node) -> Item { return evaluateEqual(node); }},
      {"Gather", nullptr, evaluateGather, "The indices are constant"},
      {"Shape", evaluateShape, evaluateShape, "The result is not an output of the model"},
      {"Where", nullptr, [](Node &node) -> Item { return evaluateWhere(node); }},
  };
  return kRules;
}

} // namespace mlir::norm::importer
