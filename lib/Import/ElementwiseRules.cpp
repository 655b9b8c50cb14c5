// Arithmetic and casts.
#include "Import/Rules.h"

#include "Import/HostArithmetic.h"
#include "Import/Integers.h"

namespace mlir::norm::importer {
namespace {

using onnx::TensorProto;

/// Of all the inputs, from the left.
Item combineIntegers(Node &node, StringRef mnemonic) {
  const DataType type = node.input(0).type();
  const bool selects = mnemonic == "min" || mnemonic == "max";
  require(widthOf(type) != 2 || mnemonic != "mul", "a product of ", nameOf(type),
          " may pass 2^24; cast to int32 first");
  Item result(selects ? node.numbers(0) : exactOperand(node, 0), type);
  for (unsigned index = 1; index < node.inputCount(); ++index) {
    node.sharedType(0, index);
    const Value exact = node.step(
        mnemonic, {result.tensor, selects ? node.numbers(index) : exactOperand(node, index)});
    result = selects
                 ? Item(exact, type)
                 : asInteger(node, mnemonic == "div" ? node.step("trunc", {exact}) : exact, type);
  }
  return result;
}

template <class Op> Item buildVariadic(Node &node) {
  if (!isReal(node.input(0).type()))
    return combineIntegers(node, Op::getOperationName().split('.').second);
  Value result = node.tensor(0);
  for (unsigned index = 1; index < node.inputCount(); ++index) {
    node.sharedType(0, index);
    result = node.buildBinary<Op>(result, node.tensor(index));
  }
  return result;
}

template <class Op> Item buildBinary(Node &node) {
  require(node.inputCount() <= 2, "input 2 is not supported");
  node.input(1);
  return buildVariadic<Op>(node);
}

Item buildMod(Node &node) {
  node.sharedType(0, 1);
  const Value dividend = exactOperand(node, 0), divisor = exactOperand(node, 1);
  return {node.step(node.integer("fmod", 0) != 0 ? "fmod" : "mod", {dividend, divisor},
                    tensorType(dividend).getElementType()),
          node.input(0).type()};
}

Item evaluateMod(Node &node) {
  const HostTensor &dividend = node.host(0);
  if (isReal(dividend.type))
    return buildMod(node);
  // A sum of two remainders may not fit their own type.
  const HostTensor divisor = evaluateCast(node, node.host(1), TensorProto::INT64);
  auto remainder = [&](const HostTensor &whole) {
    const HostTensor quotient = evaluateArithmetic(node, Arithmetic::Div, whole, divisor);
    return evaluateArithmetic(node, Arithmetic::Sub, whole,
                              evaluateArithmetic(node, Arithmetic::Mul, quotient, divisor));
  };
  HostTensor result = remainder(evaluateCast(node, dividend, TensorProto::INT64));
  // Without fmod, it has the divisor's sign.
  if (node.integer("fmod", 0) == 0)
    result = remainder(evaluateArithmetic(node, Arithmetic::Add, result, divisor));
  return evaluateCast(node, result, dividend.type);
}

Item buildPRelu(Node &node) {
  if (node.isConstant(1) && node.host(1).count() == 1 &&
      node.sizesOf(1).size() <= node.sizesOf(0).size()) {
    Value input = node.tensor(0);
    return node.build<LeakyReluOp>(input, input, APFloat(float(node.host(1).number(0))));
  }
  node.tensor(0);
  return buildBinary<PReluOp>(node);
}

Item buildPow(Node &node) {
  const DataType type = node.input(0).type();
  if (!isReal(type)) {
    const Value power = node.step("pow", {exactOperand(node, 0), node.numbers(1)});
    // The library's power is not exact, where the true one is whole.
    return asInteger(node, node.step(isReal(node.input(1).type()) ? "trunc" : "round", {power}),
                     type);
  }
  Value base = node.tensor(0);
  if (!node.isConstant(1))
    return node.buildBinary<PowOp>(base, node.numbers(1));
  return node.buildBinary<PowOp>(
      base, node.materialize(evaluateCast(node, node.host(1), onnx::TensorProto::FLOAT)));
}

Item clipIntegers(Node &node) {
  Item result = node.input(0);
  for (unsigned index : {1, 2})
    if (node.has(index))
      result = node.call(index == 1 ? "Max" : "Min", {&result, &node.input(index)});
  return result;
}

Item buildClip(Node &node) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (!isReal(node.input(0).type()))
    return clipIntegers(node);
  Value input = node.tensor(0);
  auto clip = [&](float low, float high) {
    return node.build<ClipOp>(input, input, APFloat(low), APFloat(high));
  };
  if (node.opset() < 11)
    return clip(node.real("min", -kInfinity), node.real("max", kInfinity));
  auto bound = [&](unsigned index, float absent) -> std::optional<float> {
    if (!node.has(index))
      return absent;
    require(product(node.sizesOf(index)).staticValue() == 1, "a bound must be one number, not ",
            toText(staticShape(node.sizesOf(index))));
    return node.isConstant(index) ? std::optional(float(node.host(index).number(0))) : std::nullopt;
  };
  std::optional<float> low = bound(1, -kInfinity), high = bound(2, kInfinity);
  if (!low)
    input = node.buildBinary<MaxOp>(input, node.reshape(node.tensor(1), {}));
  input = clip(low.value_or(-kInfinity), high.value_or(kInfinity));
  return high ? input : node.buildBinary<MinOp>(input, node.reshape(node.tensor(2), {}));
}

Item buildNeg(Node &node) {
  if (const DataType type = node.input(0).type(); !isReal(type))
    return asInteger(node, node.step("sub", {0.F, node.numbers(0)}), type);
  return node.buildBinary<MulOp>(node.tensor(0), node.scalar(-1));
}

Item buildReciprocal(Node &node) {
  Value input = node.tensor(0), one = node.raiseRank(node.scalar(1), tensorType(input).getRank());
  return node.build<DivOp>(input, one, input, ActivationAttr());
}

DataType castTarget(Node &node) {
  // Both concern 8-bit floats alone.
  node.ignore({"saturate", "round_mode"});
  if (node.type() == "CastLike")
    return node.input(1).type();
  auto to = int32_t(std::clamp<int64_t>(node.integer("to"), 0, INT32_MAX));
  widthOf(to);
  return DataType(to);
}

Item importCast(Node &node) {
  Item &input = node.input(0);
  const DataType from = input.type(), to = castTarget(node);
  if (input.host)
    return evaluateCast(node, *input.host, to);
  if (from == to)
    return input;
  const Type element = toPortType(to, node.builder);
  const Value numbers = node.numbers(0);
  if (isReal(to))
    return node.rounded(numbers, element);
  if (to == TensorProto::BOOL)
    return {node.step("equal", {node.step("equal", {numbers, 0.F}), 0.F}), to};
  if (!isReal(from) && (!narrowRange(to) || from == TensorProto::BOOL))
    return {numbers, to};
  return asInteger(node, node.step("trunc", {numbers}), to);
}

Item passOn(Node &node) { return node.input(0); }

Item importDropout(Node &node) {
  node.ignore({"ratio", "seed"});
  node.optionalInput(1);
  auto isZero = [&](unsigned index, StringRef role) {
    return node.constant(index, role).reshaped({}).number(0) == 0;
  };
  require(!node.has(2) || isZero(2, "training mode") || (node.has(1) && isZero(1, "ratio")),
          "it is in training mode; export the model in evaluation mode");
  if (node.needsOutput(1)) {
    Item shape = node.call("Shape", {&node.input(0)});
    Item kept =
        hostNumber(node, node.opset() < 10 ? node.input(0).type() : onnx::TensorProto::BOOL, 1);
    node.furtherOutputs = {node.call("Expand", {&kept, &shape})};
  }
  return node.input(0);
}

Item buildMean(Node &node) {
  node.tensor(0);
  return node.buildBinary<DivOp>(buildVariadic<AddOp>(node).tensor,
                                 node.scalar(float(node.inputCount())));
}

template <Arithmetic Kind> Item evaluateBinary(Node &node) {
  return evaluateArithmetic(node, Kind, node.host(0), node.host(1));
}

template <Arithmetic Kind> Item evaluateVariadic(Node &node) {
  HostTensor result = node.host(0);
  for (unsigned index = 1; index < node.inputCount(); ++index)
    result = evaluateArithmetic(node, Kind, result, node.host(index));
  return result;
}

template <Arithmetic Kind, int Left> Item evaluateAfterNumber(Node &node) {
  const HostTensor &input = node.host(0);
  return evaluateArithmetic(node, Kind, hostNumber(node, input.type, Left), input);
}

} // namespace

ArrayRef<Rule> elementwiseRules() {
  using enum Nature;
  static constexpr Rule kRules[] = {
      {"Add", buildBinary<AddOp>, evaluateBinary<Arithmetic::Add>, "", Broadcasts},
      {"Cast", importCast, importCast},
      {"CastLike", importCast, importCast},
      {"Clip", buildClip},
      {"Div", buildBinary<DivOp>, evaluateBinary<Arithmetic::Div>, "", Broadcasts},
      {"Dropout", importDropout, importDropout, "Not in training mode, unless its ratio is zero"},
      {"Identity", passOn, passOn},
      {"Max", buildVariadic<MaxOp>, evaluateVariadic<Arithmetic::Max>, "", Broadcasts},
      {"Mean", buildMean},
      {"Min", buildVariadic<MinOp>, evaluateVariadic<Arithmetic::Min>, "", Broadcasts},
      {"Mod", buildMod, evaluateMod, "", Broadcasts},
      {"Mul", buildBinary<MulOp>, evaluateBinary<Arithmetic::Mul>, "No tensors of 16-bit integers",
       Broadcasts},
      {"Neg", buildNeg, evaluateAfterNumber<Arithmetic::Mul, -1>},
      {"Pow", buildPow},
      {"PRelu", buildPRelu},
      {"Reciprocal", buildReciprocal, evaluateAfterNumber<Arithmetic::Div, 1>},
      {"Sub", buildBinary<SubOp>, evaluateBinary<Arithmetic::Sub>, "", Broadcasts},
      {"Sum", buildVariadic<AddOp>, evaluateVariadic<Arithmetic::Add>, "", Broadcasts},
  };
  return kRules;
}

} // namespace mlir::norm::importer
