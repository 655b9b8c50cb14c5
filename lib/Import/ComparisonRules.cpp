// Comparisons, logic and Where.
#include "Import/Rules.h"

#include "Import/HostArithmetic.h"

namespace mlir::norm::importer {
namespace {

constexpr DataType kBool = onnx::TensorProto::BOOL;

template <Comparison Kind> Item buildComparison(Node &node) {
  using enum Comparison;
  const DataType type = node.sharedType(0, 1);
  Value a = node.numbers(0), b = node.numbers(1);
  if (Kind == Greater || Kind == GreaterOrEqual)
    std::swap(a, b);
  const Value holds = node.step(Kind == Equal                     ? "equal"
                                : Kind == Less || Kind == Greater ? "less"
                                                                  : "less_or_equal",
                                {a, b});
  if (isReal(type) || widthOf(type) <= 2)
    return {holds, kBool};
  // Rounding can change the answer only if both are large.
  const Value smaller = node.step("min", {node.step("abs", {a}), node.step("abs", {b})});
  return {node.step("select", {node.step("whole", {smaller}), holds, holds}), kBool};
}

template <Comparison Kind> Item compare(Node &node) {
  return evaluateComparison(node, Kind, node.host(0), node.host(1));
}

void requireTruths(Node &node, unsigned count) {
  for (unsigned index = 0; index < count; ++index)
    require(node.input(index).type() == kBool, "its inputs must be bool, not ",
            nameOf(node.input(index).type()));
}

Item importAnd(Node &node) {
  requireTruths(node, 2);
  return node.call("Min", {&node.input(0), &node.input(1)});
}

Item importOr(Node &node) {
  requireTruths(node, 2);
  return node.call("Max", {&node.input(0), &node.input(1)});
}

Item importNot(Node &node) {
  requireTruths(node, 1);
  if (!node.hasOnlyHostInputs())
    return {node.step("sub", {1.F, node.numbers(0)}), kBool};
  return evaluateComparison(node, Comparison::Equal, node.host(0), hostNumber(node, kBool, 0));
}

Item importXor(Node &node) {
  requireTruths(node, 2);
  Item same = node.call("Equal", {&node.input(0), &node.input(1)});
  return node.call("Not", {&same});
}

Item buildIsNaN(Node &node) {
  return {node.step("sub", {1.F, node.step("equal", {node.tensor(0), node.tensor(0)})}), kBool};
}

Item buildIsInf(Node &node) {
  auto equals = [&](StringRef attribute, float infinity) {
    return node.step("equal", {node.tensor(0), node.integer(attribute, 1) != 0 ? infinity : NAN});
  };
  const Value isPositive = equals("detect_positive", INFINITY);
  return {node.step("max", {isPositive, equals("detect_negative", -INFINITY)}), kBool};
}

Item buildWhere(Node &node) {
  require(node.input(0).type() == kBool, "its condition must be bool, not ",
          nameOf(node.input(0).type()));
  const DataType type = node.sharedType(1, 2);
  const Value condition = node.numbers(0), a = node.numbers(1), b = node.numbers(2);
  return {node.step("select", {condition, a, b}, tensorType(a).getElementType()), type};
}

Item buildTrilu(Node &node) {
  const SmallVector<Size> sizes = node.sizesOf(0);
  require(sizes.size() >= 2, "its input must have rank 2 or more");
  const Value rows = node.positions(sizes.end()[-2], 0, 2), columns = node.positions(sizes.back());
  const Value diagonal =
      node.has(1) ? node.step("add", {rows, node.reshape(node.numbers(1), {})}) : rows;
  const Value isKept = node.integer("upper", 1) != 0
                           ? node.step("less_or_equal", {diagonal, columns})
                           : node.step("less_or_equal", {columns, diagonal});
  const Value input = node.tensor(0);
  return node.step("select", {isKept, input, 0.F}, tensorType(input).getElementType());
}

} // namespace

ArrayRef<Rule> comparisonRules() {
  using enum Comparison;
  using enum Nature;
  static constexpr Rule kRules[] = {
      {"And", importAnd, importAnd},
      {"Equal", buildComparison<Equal>, compare<Equal>, "", Broadcasts},
      {"Greater", buildComparison<Greater>, compare<Greater>, "", Broadcasts},
      {"GreaterOrEqual", buildComparison<GreaterOrEqual>, compare<GreaterOrEqual>, "", Broadcasts},
      {"IsInf", buildIsInf},
      {"IsNaN", buildIsNaN},
      {"Less", buildComparison<Less>, compare<Less>, "", Broadcasts},
      {"LessOrEqual", buildComparison<LessOrEqual>, compare<LessOrEqual>, "", Broadcasts},
      {"Not", importNot, importNot},
      {"Or", importOr, importOr},
      {"Trilu", buildTrilu, nullptr, "", Moves},
      {"Where", buildWhere, [](Node &node) -> Item { return evaluateWhere(node); }, "", Broadcasts},
      {"Xor", importXor, importXor},
  };
  return kRules;
}

} // namespace mlir::norm::importer
