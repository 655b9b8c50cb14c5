// QuantizeLinear and DequantizeLinear. Constants become floats, and activations with one constant
// scale int8 tensors. Any other codes are whole numbers.
#include "Import/Rules.h"

#include "Import/Integers.h"
#include "Import/Picking.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"

#include <cmath>

namespace mlir::norm::importer {
namespace {

using onnx::TensorProto;

/// A node's scales and zero points, and the elements that each is for.
class Quantization {
public:
  Quantization(Node &node, DataType defaultCodes)
      : scales(node.constant(1, "scale")),
        zeroPoints(node.has(2) ? &node.constant(2, "zero point") : nullptr),
        codes(zeroPoints ? zeroPoints->type : defaultCodes) {
    require(isReal(scales.type) && !isReal(codes), "it needs real scales and integer codes");
    require(!zeroPoints || zeroPoints->count() == scales.count(),
            "its scale and zero point differ in size");
    int64_t givenAxis = node.integer("axis", 1);
    if (scales.count() == 1)
      return;
    Shape shape = staticShape(node.sizesOf(0));
    int64_t axis = Node::axis(givenAxis, std::ssize(shape));
    require(scales.count() == shape[axis], "it has ", scales.count(), " scales for axis ", axis,
            " of ", toText(shape));
    run = countElements(ArrayRef(shape).drop_front(axis + 1));
  }

  float scale(int64_t element) const { return float(scales[element / run % scales.count()].real); }
  int64_t zeroPoint(int64_t element) const {
    return zeroPoints ? (*zeroPoints)[element / run % scales.count()].integer : 0;
  }
  bool isUnsigned() const { return codes == TensorProto::UINT8; }

  void requireBytes() const {
    require(isUnsigned() || codes == TensorProto::INT8, "it supports int8 and uint8, not ",
            nameOf(codes));
  }

  Type elementType(Builder &builder, float step) const {
    requireBytes();
    require(std::isnormal(step) && step > 0, "its scale is ", step, " but must be positive");
    return quant::UniformQuantizedType::get(
        quant::QuantizationFlags::Signed, builder.getI8Type(), builder.getF32Type(), step,
        zeroPoint(0) - (isUnsigned() ? 128 : 0), INT8_MIN, INT8_MAX);
  }

  const HostTensor &scales;
  const HostTensor *const zeroPoints;
  const DataType codes;

private:
  int64_t run = 1;
};

DataType typeAttribute(Node &node, StringRef name, DataType fallback) {
  auto type = int32_t(std::clamp<int64_t>(node.integer(name, 0), 0, INT32_MAX));
  return type != 0 && widthOf(type) > 0 ? DataType(type) : fallback;
}

DataType outputType(Node &node, DataType fallback) {
  return typeAttribute(node, "output_dtype", fallback);
}

/// Before opset 23 ONNX leaves it open, and ONNX Runtime divides in f32.
DataType divisionType(Node &node) {
  DataType type = typeAttribute(node, "precision",
                                node.opset() < 23 ? TensorProto::FLOAT : node.input(1).type());
  require(isReal(type), "it cannot divide in ", nameOf(type));
  return type;
}

Quantization readQuantize(Node &node) {
  // It concerns 8-bit floats alone.
  node.ignore({"saturate"});
  return {node, outputType(node, TensorProto::UINT8)};
}

/// Whether the scale and the zero point are constants without blocks, and of a tensor just one.
bool hasPlainScale(Node &node) {
  return node.integer("block_size", 0) == 0 && node.isConstant(1) &&
         (!node.has(2) || node.isConstant(2)) && (node.isConstant(0) || node.host(1).count() == 1);
}

/// The scale or the zero point, in a shape that is broadcast to the input's.
Value alongAxis(Node &node, unsigned index) {
  const int64_t given = node.integer("axis", 1), block = node.integer("block_size", 0);
  const Value values = node.numbers(index);
  const SmallVector<Size> input = node.sizesOf(0), own = node.sizesOf(index);
  if (product(own).staticValue() == 1)
    return node.reshape(values, {});
  const int64_t axis = Node::axis(given, std::ssize(input));
  if (block > 0) {
    require(own.size() == input.size(), "with blocks, its scale must have its input's rank");
    return pickAlong(
        node, values, axis,
        node.step("floor", {node.step("div", {node.positions(input[axis]), float(block)})}));
  }
  node.requireEqual(product(own), input[axis],
                    "it needs one scale, or one for each index of axis " + Twine(axis));
  SmallVector<Size> sizes(input.size() - axis, 1);
  sizes[0] = input[axis];
  return node.reshape(values, sizes);
}

/// `norm.quantize` divides in f32. This gives it values whose quotients are those of a narrower
/// division.
Value roundQuotients(Node &node, Value input, const Quantization &quantization, DataType division) {
  Type narrow = toFloatType(division, node.builder), f32 = node.builder.getF32Type();
  const auto divisor = float(roundedTo(division, quantization.scale(0)));
  Type codes = quantization.elementType(node.builder, divisor);
  input = node.rounded(input, narrow);
  Value quotients = node.rounded(node.buildBinary<DivOp>(input, node.scalar(divisor)), f32);
  // The product of two narrow numbers is exact in f32, so a tie stays one.
  Value rounded = node.buildBinary<MulOp>(quotients, node.scalar(divisor));
  if (divisor == quantization.scale(0))
    return rounded;
  Value whole = node.rounded(node.rounded(rounded, codes), f32);
  return node.buildBinary<MulOp>(whole, node.scalar(quantization.scale(0) / divisor));
}

DataType codeType(Node &node) {
  return node.has(2) ? node.input(2).type() : outputType(node, TensorProto::UINT8);
}

Item quantizeAsNumbers(Node &node) {
  node.ignore({"saturate", "output_dtype"});
  const DataType codes = codeType(node);
  const std::optional<std::pair<float, float>> range = narrowRange(codes);
  if (!range)
    refuse("it supports codes of 8 or 16 bits, not ", nameOf(codes));
  const Type division = toFloatType(divisionType(node), node.builder);
  const Value input = node.rounded(node.tensor(0), division),
              scale = node.rounded(alongAxis(node, 1), division);
  Value code = node.step("round", {node.step("div", {input, scale}, division)});
  code = node.has(2) ? node.step("add", {code, alongAxis(node, 2)}) : code;
  return {node.step("clip", {code, range->first, range->second}), codes};
}

Item buildQuantize(Node &node) {
  if (!hasPlainScale(node) || widthOf(codeType(node)) != 1)
    return quantizeAsNumbers(node);
  Value input = node.tensor(0);
  Quantization quantization = readQuantize(node);
  Type codes = quantization.elementType(node.builder, quantization.scale(0));
  if (DataType division = divisionType(node); division != TensorProto::FLOAT)
    input = roundQuotients(node, input, quantization, division);
  return {node.rounded(input, codes), quantization.codes};
}

Item evaluateQuantize(Node &node) {
  if (!hasPlainScale(node) || !node.isConstant(0) || widthOf(codeType(node)) != 1)
    return quantizeAsNumbers(node);
  const HostTensor &input = node.constant(0, "input");
  Quantization quantization = readQuantize(node);
  quantization.requireBytes();
  float lowest = quantization.isUnsigned() ? 0 : INT8_MIN;
  auto rounded = [division = divisionType(node)](double value) {
    return roundedTo(division, value);
  };
  return node.fold(quantization.codes, input.shape, [&](int64_t index) {
    double quotient = rounded(rounded(input.number(index)) / rounded(quantization.scale(index)));
    double code = std::nearbyint(quotient) + double(quantization.zeroPoint(index));
    return Scalar{int64_t(std::fmin(std::fmax(code, lowest), lowest + UINT8_MAX))};
  });
}

Item dequantizeNumbers(Node &node) {
  const DataType codes = node.input(0).type();
  require(!isReal(codes) && (!node.has(2) || node.input(2).type() == codes),
          "it needs integer codes, and a zero point of their type");
  const Value steps =
      node.has(2) ? node.step("sub", {node.numbers(0), alongAxis(node, 2)}) : node.numbers(0);
  return node.step("mul", {steps, alongAxis(node, 1)},
                   toFloatType(outputType(node, node.input(1).type()), node.builder));
}

Item buildDequantize(Node &node) {
  Item &input = node.input(0);
  if (!input.holdsCodes() || !hasPlainScale(node) ||
      (node.has(2) && node.input(2).type() != input.type()))
    return dequantizeNumbers(node);
  Quantization quantization(node, input.type());
  RankedTensorType codes =
      tensorType(input.tensor).clone(quantization.elementType(node.builder, quantization.scale(0)));
  // An int8 input of the model gets its scale from the node that reads it.
  if (isa<BlockArgument>(input.tensor) && tensorType(input.tensor).getElementType().isInteger(8))
    input.tensor.setType(codes);
  if (input.tensor.getType() != codes)
    return dequantizeNumbers(node);
  Type real = toFloatType(outputType(node, quantization.scales.type), node.builder);
  return node.buildTyped<DequantizeOp>(codes.clone(real), input.tensor);
}

Item evaluateDequantize(Node &node) {
  if (!hasPlainScale(node) || !node.isConstant(0))
    return dequantizeNumbers(node);
  const HostTensor &input = node.constant(0, "input");
  Quantization quantization(node, input.type);
  require(input.type == quantization.codes && widthOf(input.type) <= 4, "it cannot read ",
          nameOf(input.type), " with a zero point of ", nameOf(quantization.codes));
  return node.fold(outputType(node, quantization.scales.type), input.shape, [&](int64_t index) {
    return Scalar{.real = float(input[index].integer - quantization.zeroPoint(index)) *
                          quantization.scale(index)};
  });
}

Item buildDynamicQuantize(Node &node) {
  const Value input = node.tensor(0);
  auto largest = [&](Value values) {
    const Shape axes = llvm::to_vector(llvm::seq(tensorType(values).getRank()));
    return node.step(
        "max",
        {node.reshape(node.build<ReduceOp>(values, values, ReduceKind::max, axes), {}), 0.F});
  };
  const Value below = largest(node.step("mul", {input, -1.F})),
              span = node.step("add", {largest(input), below});
  // ONNX Runtime gives a tensor of zeros the scale 1.
  Item scale = node.step("select", {span, node.step("div", {span, 255.F}), 1.F});
  Item zeroPoint(node.step("round", {node.step("clip", {node.step("div", {below, scale.tensor}),
                                                        0.F, 255.F})}),
                 TensorProto::UINT8);
  node.furtherOutputs = {scale, zeroPoint};
  return node.call("QuantizeLinear", {&node.input(0), &scale, &zeroPoint});
}

} // namespace

ArrayRef<Rule> quantizationRules() {
  static constexpr StringLiteral kLimits =
      "Codes of 8 or 16 bits. Only those of 8 bits with one constant scale are stored as int8.";
  static constexpr Rule kRules[] = {
      {"DequantizeLinear", buildDequantize, evaluateDequantize, "As QuantizeLinear, and int32"},
      {.type = "DequantizeLinear",
       .build = buildDequantize,
       .evaluate = evaluateDequantize,
       .domain = kOnnxRuntimeDomain},
      {"DynamicQuantizeLinear", buildDynamicQuantize},
      {"QuantizeLinear", buildQuantize, evaluateQuantize, kLimits},
      {.type = "QuantizeLinear",
       .build = buildQuantize,
       .evaluate = evaluateQuantize,
       .domain = kOnnxRuntimeDomain}};
  return kRules;
}

} // namespace mlir::norm::importer
