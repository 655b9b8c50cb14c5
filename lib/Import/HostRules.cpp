// The ops that make a tensor out of attributes or of sizes.
#include "Import/Rules.h"

#include "Import/HostArithmetic.h"
#include "Import/Integers.h"
#include "Import/TensorReader.h"

#include <cmath>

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

Item evaluateSize(Node &node) {
  const Size count = product(node.sizesOf(0));
  return node.fold(TensorProto::INT64, {}, [&](int64_t) {
    return Scalar{.integer = count.staticValue(), .dynamic = count.dynamicValue()};
  });
}

/// Of a range whose ends depend on a dynamic size.
Item buildRange(Node &node) {
  auto real = [&](unsigned index, StringRef role) {
    return evaluateCast(node, node.host(index, role).reshaped({}), TensorProto::FLOAT);
  };
  const HostTensor start = real(0, "start"), delta = real(2, "delta");
  const HostTensor span = evaluateArithmetic(node, Arithmetic::Sub, real(1, "limit"), start);
  const Scalar count =
      evaluateCast(node,
                   evaluateRounding(node, Rounding::Ceil,
                                    evaluateArithmetic(node, Arithmetic::Div, span, delta)),
                   TensorProto::INT64)[0];
  const Value steps = node.step(
      "mul", {node.positions(max(Size(count.dynamic, node.builder), 0)), node.materialize(delta)});
  const Value numbers = node.step("add", {steps, node.materialize(start)});
  const DataType type = node.input(0).type();
  return isReal(type) ? node.rounded(numbers, toFloatType(type, node.builder))
                      : asInteger(node, numbers, type);
}

Item importRange(Node &node) {
  if (!node.isConstant(0) || !node.isConstant(1) || !node.isConstant(2))
    return buildRange(node);
  const HostTensor start = node.constant(0, "start").reshaped({});
  const HostTensor limit = node.constant(1, "limit").reshaped({});
  const HostTensor delta = node.constant(2, "delta").reshaped({});
  require(limit.type == start.type && delta.type == start.type, "its inputs differ in type");
  const double steps = std::ceil((limit.number(0) - start.number(0)) / delta.number(0));
  require(delta.number(0) != 0 && steps <= INT32_MAX, "it has no end, or more than 2^31 elements");
  return node.fold(start.type, {int64_t(std::max(steps, 0.))}, [&](int64_t index) {
    return Scalar{.integer = int64_t(start[0].integer + __int128{index} * delta[0].integer),
                  .real = start[0].real + double(index) * delta[0].real};
  });
}

} // namespace

ArrayRef<Rule> hostRules() {
  static constexpr Rule kRules[] = {
      {"Constant", nullptr, evaluateConstant, "Dense tensors of numbers"},
      {"Range", importRange, importRange, "Its inputs are constant or computed from shapes"},
      {"Size", evaluateSize, evaluateSize},
      {"Shape", evaluateShape, evaluateShape},
  };
  return kRules;
}

} // namespace mlir::norm::importer
