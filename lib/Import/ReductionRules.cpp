// The Reduce ops, ArgMax, global pooling and Softmax.
#include "Import/Rules.h"

#include "Import/HostArithmetic.h"
#include "Import/Integers.h"
#include "Import/Picking.h"

namespace mlir::norm::importer {
namespace {

Shape reducedAxes(Node &node) {
  int64_t rank = std::ssize(node.sizesOf(0));
  Shape axes = Node::axes(node.integersOrInput("axes", 1).value_or(Shape()), rank);
  if (node.integer("noop_with_empty_axes", 0) == 0 && axes.empty())
    axes = llvm::to_vector(llvm::seq(rank));
  llvm::sort(axes);
  return axes;
}

Item dropAxesUnlessKept(Node &node, Item reduced, const Shape &axes) {
  if (node.integer("keepdims", 1) != 0)
    return reduced;
  SmallVector<Size> sizes = node.sizesOf(0);
  for (int64_t axis : llvm::reverse(axes))
    sizes.erase(sizes.begin() + axis);
  return node.reshape(reduced, sizes);
}

template <ReduceKind Kind> Item buildReduce(Node &node) {
  Value input = node.tensor(0);
  Shape axes = reducedAxes(node);
  return dropAxesUnlessKept(node, node.build<ReduceOp>(input, input, Kind, axes), axes);
}

Item buildReduceMin(Node &node) {
  auto negated = [&](Value tensor) { return node.buildBinary<MulOp>(tensor, node.scalar(-1)); };
  const Value input = negated(node.tensor(0));
  const Shape axes = reducedAxes(node);
  return dropAxesUnlessKept(
      node, negated(node.build<ReduceOp>(input, input, ReduceKind::max, axes)), axes);
}

Item buildReduceSum(Node &node) {
  const DataType type = node.input(0).type();
  if (isReal(type))
    return buildReduce<ReduceKind::sum>(node);
  const Shape axes = reducedAxes(node);
  auto sum = [&](Value terms) { return node.build<ReduceOp>(terms, terms, ReduceKind::sum, axes); };
  // No partial sum has been rounded if the sum of the magnitudes is exact.
  const Value terms = node.numbers(0), bound = node.step("whole", {sum(node.step("abs", {terms}))});
  return dropAxesUnlessKept(
      node, asInteger(node, node.step("select", {bound, sum(terms), 0.F}), type), axes);
}

Item buildReduceL1(Node &node) {
  Item magnitudes = node.call("Abs", {&node.input(0)});
  return node.call("ReduceSum", {&magnitudes, node.optionalInput(1)}, {}, true);
}

Item buildReduceLogSum(Node &node) {
  Item sums = buildReduce<ReduceKind::sum>(node);
  return node.call("Log", {&sums});
}

/// In f32, as the shift and the logarithm of what is left. An infinite maximum is not taken out.
std::pair<Value, Value> logSumExp(Node &node, Value input, const Shape &axes) {
  const Value peak = node.build<ReduceOp>(input, input, ReduceKind::max, axes);
  const Value shift =
      node.step("select", {node.step("less", {node.step("abs", {peak}), INFINITY}), peak, 0.F});
  const Value powers = node.step("exp", {node.step("sub", {input, shift})});
  return {shift, node.step("log", {node.build<ReduceOp>(powers, powers, ReduceKind::sum, axes)})};
}

Item buildReduceLogSumExp(Node &node) {
  const Value input = node.tensor(0);
  const Shape axes = reducedAxes(node);
  const auto [shift, rest] = logSumExp(node, input, axes);
  return dropAxesUnlessKept(
      node, node.step("add", {shift, rest}, tensorType(input).getElementType()), axes);
}

Item buildLogSoftmax(Node &node) {
  const Value input = node.tensor(0);
  const int64_t rank = tensorType(input).getRank();
  const bool flattens = node.opset() < 13;
  const int64_t axis = Node::axis(node.integer("axis", flattens ? 1 : -1), rank);
  const auto [shift, rest] =
      logSumExp(node, input, llvm::to_vector(llvm::seq(axis, flattens ? rank : axis + 1)));
  return node.step("sub", {node.step("sub", {input, shift}), rest},
                   tensorType(input).getElementType());
}

template <bool IsMaximum> Item buildPosition(Node &node) {
  const Value input = exactOperand(node, 0);
  const int64_t axis = Node::axis(node.integer("axis", 0), tensorType(input).getRank());
  const Value found = positionOfMaximum(node, IsMaximum ? input : node.step("mul", {input, -1.F}),
                                        axis, node.integer("select_last_index", 0) != 0);
  return dropAxesUnlessKept(node, {found, onnx::TensorProto::INT64}, {axis});
}

Item buildReduceSumSquare(Node &node) {
  const Value squares = node.buildBinary<MulOp>(node.tensor(0), node.tensor(0));
  const Shape axes = reducedAxes(node);
  return dropAxesUnlessKept(node, node.build<ReduceOp>(squares, squares, ReduceKind::sum, axes),
                            axes);
}

Item evaluateReduceProd(Node &node) {
  Shape axes = reducedAxes(node);
  return dropAxesUnlessKept(node, evaluateProduct(node, node.host(0), axes), axes);
}

template <ReduceKind Kind> Item buildGlobalPool(Node &node) {
  Value input = node.tensor(0);
  int64_t rank = tensorType(input).getRank();
  require(rank >= 3, "its input has rank ", rank, " but must have rank 3 or more");
  return node.build<ReduceOp>(input, input, Kind, llvm::to_vector(llvm::seq<int64_t>(2, rank)));
}

/// Before opset 13, the axis and all after it count as one.
Item buildSoftmax(Node &node) {
  Value input = node.tensor(0);
  SmallVector<Size> sizes = node.sizesOf(0);
  bool flattens = node.opset() < 13;
  int64_t axis = Node::axis(node.integer("axis", flattens ? 1 : -1), std::ssize(sizes));
  ArrayRef<Size> before = ArrayRef(sizes).take_front(axis), rest = ArrayRef(sizes).drop_front(axis);
  if (!flattens || product(rest.drop_front()).staticValue() == 1)
    return node.build<SoftmaxOp>(input, input, axis);
  Value rows = node.reshape(input, {product(before), product(rest)});
  return node.reshape(node.build<SoftmaxOp>(rows, rows, 1), sizes);
}

} // namespace

ArrayRef<Rule> reductionRules() {
  static constexpr Rule kRules[] = {
      {"ArgMax", buildPosition<true>, nullptr, "The axis has up to 2²⁴ elements"},
      {"ArgMin", buildPosition<false>, nullptr, "As ArgMax"},
      {"GlobalAveragePool", buildGlobalPool<ReduceKind::mean>},
      {"GlobalMaxPool", buildGlobalPool<ReduceKind::max>},
      {"LogSoftmax", buildLogSoftmax},
      {"ReduceL1", buildReduceL1},
      {"ReduceL2", buildReduce<ReduceKind::l2>},
      {"ReduceLogSum", buildReduceLogSum},
      {"ReduceLogSumExp", buildReduceLogSumExp},
      {"ReduceMax", buildReduce<ReduceKind::max>, nullptr, "", Nature::Moves},
      {"ReduceMean", buildReduce<ReduceKind::mean>},
      {"ReduceMin", buildReduceMin, nullptr, "", Nature::Moves},
      {"ReduceProd", nullptr, evaluateReduceProd},
      {"ReduceSum", buildReduceSum},
      {"ReduceSumSquare", buildReduceSumSquare},
      {"Softmax", buildSoftmax},
  };
  return kRules;
}

} // namespace mlir::norm::importer
