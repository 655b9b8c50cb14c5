// The ops on codes that quantisers write. Each is its float op between DequantizeLinear and
// QuantizeLinear, the form in which later passes find what can stay in int8.
#include "Import/Rules.h"

namespace mlir::norm::importer {
namespace {

/// The codes at this input, whose scale and zero point follow it.
Item valuesAt(Node &node, unsigned index, int64_t axis = 1) {
  return node.call("DequantizeLinear",
                   {&node.input(index), &node.input(index + 1), node.optionalInput(index + 2)},
                   {{"axis", axis}});
}

/// With the scale at this input, and the zero point after it.
Item codesOf(Node &node, Item values, unsigned index) {
  return node.call("QuantizeLinear", {&values, &node.input(index), &node.input(index + 1)});
}

/// It has the scale of the sums.
Item biasAt(Node &node, unsigned index) {
  Item scale = node.call("Mul", {&node.input(1), &node.input(4)});
  return node.call("DequantizeLinear", {&node.input(index), &scale}, {{"axis", -1}});
}

StringRef floatOpOf(const Node &node) {
  return node.type().drop_front(StringRef("QLinear").size());
}

Item buildQuantizedConv(Node &node) {
  Item x = valuesAt(node, 0), filter = valuesAt(node, 3, 0);
  Item bias = node.has(8) ? biasAt(node, 8) : Item();
  node.expect("channels_last", 0);
  return codesOf(node, node.call("Conv", {&x, &filter, node.has(8) ? &bias : nullptr}, {}, true),
                 6);
}

Item buildQuantizedBinary(Node &node) {
  Item a = valuesAt(node, 0, -2), b = valuesAt(node, 3, -1);
  return codesOf(node, node.call(floatOpOf(node), {&a, &b}), 6);
}

Item buildQuantizedUnary(Node &node) {
  Item x = valuesAt(node, 0);
  node.expect("channels_last", 0);
  if (node.type() != "QLinearSoftmax")
    return codesOf(node, node.call(floatOpOf(node), {&x}, {}, true), 3);
  require((node.integer("opset") < 13) == (node.opset() < 13), "its opset is not the model's");
  return codesOf(node, node.call("Softmax", {&x}, {{"axis", node.integer("axis", -1)}}), 3);
}

Item buildQuantizedConcat(Node &node) {
  Items parts;
  for (unsigned index = 2; index < node.inputCount(); index += 3)
    parts.push_back(valuesAt(node, index));
  return codesOf(
      node, node.call("Concat", llvm::to_vector(llvm::make_pointer_range(parts)), {}, true), 0);
}

Item buildQuantizedWhere(Node &node) {
  Item a = valuesAt(node, 1), b = valuesAt(node, 4);
  return codesOf(node, node.call("Where", {&node.input(0), &a, &b}), 7);
}

Item buildQuantizedGemm(Node &node) {
  Item a = valuesAt(node, 0), b = valuesAt(node, 3, node.integer("transB", 0) != 0 ? 0 : 1);
  Item bias = node.has(6) ? biasAt(node, 6) : Item();
  Item result =
      node.call("Gemm", {&a, &b, node.has(6) ? &bias : nullptr},
                {{"transA", node.integer("transA", 0)}, {"transB", node.integer("transB", 0)}});
  result = node.buildBinary<MulOp>(result.tensor, node.scalar(node.real("alpha", 1)));
  return node.has(7) ? codesOf(node, result, 7) : result;
}

/// Scaling by a power of two is exact, and keeps the sums within the range of f16.
Item buildIntegerProduct(Node &node) {
  constexpr float kScale = 1 << 7;
  const bool isConv = node.type() == "ConvInteger";
  auto centred = [&](unsigned index, int64_t axis) {
    Item *zeroPoint = node.optionalInput(2 + index);
    const Shape shape = zeroPoint ? staticShape(node.sizesOf(2 + index)) : Shape();
    Item scale = node.fold(onnx::TensorProto::FLOAT, shape,
                           [](int64_t) { return Scalar{.real = 1 / kScale}; });
    return node.call("DequantizeLinear", {&node.input(index), &scale, zeroPoint}, {{"axis", axis}});
  };
  Item a = centred(0, -2), b = centred(1, isConv ? 0 : -1);
  const Value sums = node.call(isConv ? "Conv" : "MatMul", {&a, &b}, {}, true).tensor;
  return {node.step("round", {node.step("mul", {sums, kScale * kScale})}),
          onnx::TensorProto::INT32};
}

} // namespace

ArrayRef<Rule> quantizedOpRules() {
  static constexpr auto kOfOnnxRuntime = [](StringRef type, Item (*build)(Node &)) {
    return Rule{.type = type, .build = build, .domain = kOnnxRuntimeDomain};
  };
  static constexpr Rule kRules[] = {
      {"ConvInteger", buildIntegerProduct, nullptr,
       "It runs in floats, so a sum above 2²⁴ is rounded"},
      {"MatMulInteger", buildIntegerProduct, nullptr, "As ConvInteger"},
      {"QLinearConv", buildQuantizedConv, nullptr, "As Conv"},
      {"QLinearMatMul", buildQuantizedBinary},
      kOfOnnxRuntime("QGemm", buildQuantizedGemm),
      kOfOnnxRuntime("QLinearAdd", buildQuantizedBinary),
      kOfOnnxRuntime("QLinearAveragePool", buildQuantizedUnary),
      kOfOnnxRuntime("QLinearConcat", buildQuantizedConcat),
      kOfOnnxRuntime("QLinearConv", buildQuantizedConv),
      kOfOnnxRuntime("QLinearGlobalAveragePool", buildQuantizedUnary),
      kOfOnnxRuntime("QLinearLeakyRelu", buildQuantizedUnary),
      kOfOnnxRuntime("QLinearMul", buildQuantizedBinary),
      kOfOnnxRuntime("QLinearSigmoid", buildQuantizedUnary),
      kOfOnnxRuntime("QLinearSoftmax", buildQuantizedUnary),
      kOfOnnxRuntime("QLinearWhere", buildQuantizedWhere),
  };
  return kRules;
}

} // namespace mlir::norm::importer
