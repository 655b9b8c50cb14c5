#include "Import/Rules.h"

#include "Import/HostArithmetic.h"

namespace mlir::norm::importer {
namespace {

template <class Op> Item buildUnary(Node &node) {
  Value input = node.tensor(0);
  return node.build<Op>(input, input);
}

Value leakyRelu(Node &node, float slope) {
  Value input = node.tensor(0);
  return node.build<LeakyReluOp>(input, input, node.builder.getF32FloatAttr(slope));
}

Item buildLeakyRelu(Node &node) { return leakyRelu(node, node.real("alpha", 0.01F)); }

/// With leading sizes of one, as ONNX broadcasts.
Value raisedToRank(Node &node, unsigned index, size_t rank) {
  SmallVector<Size> sizes = node.sizesOf(index);
  if (sizes.size() == rank)
    return node.tensor(index);
  if (!node.input(index).host)
    node.tensor(index);
  sizes.insert(sizes.begin(), rank - sizes.size(), 1);
  Item raised = node.reshape(node.input(index), sizes);
  return node.model.materialize(raised);
}

template <class Op> Item buildBinary(Node &node) {
  size_t rank = std::max(node.sizesOf(0).size(), node.sizesOf(1).size());
  Value lhs = raisedToRank(node, 0, rank), rhs = raisedToRank(node, 1, rank);
  Type first = tensorType(lhs).getElementType(), second = tensorType(rhs).getElementType();
  require(first == second, "its inputs are ", first, " and ", second);
  return node.build<Op>(lhs, lhs, rhs, ActivationAttr());
}

Item buildPRelu(Node &node) {
  const std::optional<HostTensor> &slope = node.input(1).host;
  if (slope && slope->isConstant() && slope->count() == 1 &&
      slope->shape.size() <= node.sizesOf(0).size())
    return leakyRelu(node, float(slope->number(0)));
  return buildBinary<PReluOp>(node);
}

int32_t castTarget(Node &node) {
  // Both concern 8-bit floats alone.
  node.ignore({"saturate", "round_mode"});
  auto to = int32_t(std::clamp<int64_t>(node.integer("to"), 0, INT32_MAX));
  widthOf(to);
  return to;
}

Item buildCast(Node &node) {
  Value input = node.tensor(0);
  Type element = toFloatType(castTarget(node), node.builder);
  if (element == tensorType(input).getElementType())
    return input;
  return node.buildTyped<CastOp>(tensorType(input).clone(element), input);
}

Item passOn(Node &node) { return node.input(0); }

template <Arithmetic Kind> Item evaluateBinary(Node &node) {
  return evaluateArithmetic(node, Kind);
}
template <Rounding Kind> Item evaluateRounded(Node &node) { return evaluateRounding(node, Kind); }

} // namespace

ArrayRef<Rule> elementwiseRules() {
  static constexpr Rule kRules[] = {
      {"Add", buildBinary<AddOp>, evaluateBinary<Arithmetic::Add>},
      {"Cast", buildCast,
       [](Node &node) -> Item { return evaluateCast(node, DataType(castTarget(node))); }},
      {"Ceil", nullptr, evaluateRounded<Rounding::Ceil>},
      {"Div", buildBinary<DivOp>, evaluateBinary<Arithmetic::Div>},
      {"Floor", nullptr, evaluateRounded<Rounding::Floor>},
      {"HardSwish", buildUnary<HardswishOp>},
      {.type = "HARDSWISH_TRT", .build = buildUnary<HardswishOp>, .isPlugin = true},
      {"Identity", passOn, passOn},
      {"LeakyRelu", buildLeakyRelu},
      {"Mul", buildBinary<MulOp>, evaluateBinary<Arithmetic::Mul>},
      {"PRelu", buildPRelu},
      {"Relu", buildUnary<ReluOp>},
      {"Sigmoid", buildUnary<SigmoidOp>},
      {"Sqrt", nullptr, [](Node &node) -> Item { return evaluateSqrt(node); }},
      {"Sub", buildBinary<SubOp>, evaluateBinary<Arithmetic::Sub>},
      {"Tanh", buildUnary<TanhOp>},
  };
  return kRules;
}

} // namespace mlir::norm::importer
