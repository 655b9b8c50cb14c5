// The norms over a tensor's last axes. They see it as rows, which the core norms take.
#include "Import/Rules.h"

#include <cmath>

namespace mlir::norm::importer {
namespace {

struct Rows {
  explicit Rows(Node &node)
      : node(node), input(node.tensor(0)), sizes(node.sizesOf(0)),
        axis(Node::axis(node.integer("axis", -1), std::ssize(sizes))),
        count(product(ArrayRef(sizes).take_front(axis))),
        length(product(ArrayRef(sizes).drop_front(axis))), epsilon(node.real("epsilon", 1e-5F)) {
    // The statistics are always f32 or better.
    node.ignore({"stash_type"});
  }

  Value filled(float number) const { return node.raiseRank(node.scalar(number), 1); }

  /// With a parameter, which may be broadcast but may not enlarge the result.
  template <class Op> Value combine(Value normalised, unsigned index) const {
    const Value result = node.buildBinary<Op>(normalised, node.tensor(index));
    const SmallVector<Size> found = node.model.sizes.sizesOf(result);
    require(found.size() == sizes.size(), "input ", index, " has a higher rank than the first");
    for (auto [size, wanted] : llvm::zip_equal(found, sizes))
      node.requireEqual(size, wanted, "input " + Twine(index) + " is larger than the first");
    return result;
  }

  Node &node;
  Value input;
  SmallVector<Size> sizes;
  int64_t axis;
  Size count, length;
  float epsilon;
};

/// The mean, and the reciprocal of the deviation.
void addStatistics(Node &node, const Rows &rows) {
  const Shape axes = llvm::to_vector(llvm::seq(rows.axis, std::ssize(rows.sizes)));
  auto meanOf = [&](Value terms) {
    return node.build<ReduceOp>(terms, terms, ReduceKind::mean, axes);
  };
  require(tensorType(rows.input).getElementType().isF32(), "it gives its statistics only in float");
  const Value mean = meanOf(rows.input), centred = node.buildBinary<SubOp>(rows.input, mean);
  const Value variance = node.buildBinary<AddOp>(meanOf(node.buildBinary<MulOp>(centred, centred)),
                                                 node.scalar(rows.epsilon));
  node.furtherOutputs = {
      mean, node.buildBinary<DivOp>(node.scalar(1), node.build<SqrtOp>(variance, variance))};
}

/// The op takes a scale and a bias for each element of a row, so it needs a static length.
Value normalizeRows(Node &node, const Rows &rows, Value scale = {}, Value bias = {}) {
  const FloatAttr epsilon = node.builder.getF32FloatAttr(rows.epsilon);
  if (!rows.length.isStatic()) {
    const Value samples = node.reshape(rows.input, {rows.count, 1, rows.length});
    return node.build<InstanceNormOp>(samples, samples, rows.filled(1), rows.filled(0), Value(),
                                      epsilon, IntegerAttr(), ActivationAttr(), ActivationAttr());
  }
  auto parameter = [&](Value given, float otherwise) {
    return given ? given
                 : node.materialize(node.fold(onnx::TensorProto::FLOAT, {rows.length.staticValue()},
                                              [&](int64_t) { return Scalar{.real = otherwise}; }));
  };
  const Value vectors = node.reshape(rows.input, {rows.count, rows.length});
  scale = parameter(scale, 1);
  return node.build<LayerNormOp>(vectors, vectors, scale, parameter(bias, 0), epsilon);
}

Item buildLayerNorm(Node &node) {
  const Rows rows(node);
  const Shape row = staticShape(ArrayRef(rows.sizes).drop_front(rows.axis));
  auto isOfRow = [&](unsigned index) {
    return !node.has(index) || staticShape(node.sizesOf(index)) == row;
  };
  auto vector = [&](unsigned index) {
    if (!node.has(index))
      return Value();
    Item flat = node.reshape(node.input(index), {rows.length});
    return node.numbers(flat);
  };
  if (node.outputCount() > 1)
    addStatistics(node, rows);
  if (rows.length.isStatic() && node.has(1) && isOfRow(1) && isOfRow(2)) {
    const Value scale = vector(1);
    return node.reshape(normalizeRows(node, rows, scale, vector(2)), rows.sizes);
  }
  const Value scaled = rows.combine<MulOp>(node.reshape(normalizeRows(node, rows), rows.sizes), 1);
  return node.has(2) ? rows.combine<AddOp>(scaled, 2) : scaled;
}

/// ONNX Runtime's residual add and norm in one node. Its fourth output is the sum.
Item buildSkipLayerNorm(Node &node) {
  Item sum = node.call("Sum", {&node.input(0), &node.input(1)});
  if (node.has(4))
    sum = node.call("Add", {&sum, &node.input(4)});
  require(node.hasAttribute("epsilon") && !node.needsOutput(1) && !node.needsOutput(2),
          "it needs an epsilon, and gives no statistics");
  node.furtherOutputs = {sum, sum, sum};
  return node.call("LayerNormalization", {&sum, &node.input(2), node.optionalInput(3)}, {}, true);
}

Item buildRmsNorm(Node &node) {
  const Rows rows(node);
  require(rows.length.isStatic(),
          "the axes that it normalises need static sizes; fix them with --shape");
  const auto length = float(rows.length.staticValue());
  const Value vectors = node.reshape(rows.input, {rows.count, rows.length});
  const Value normalised =
      node.build<L2NormalizeOp>(vectors, vectors, rows.filled(std::sqrt(length)),
                                APFloat(rows.epsilon * length), EpsilonPlace::in_root, false);
  require(tensorType(node.tensor(1)).getElementType() == tensorType(rows.input).getElementType(),
          "its scale must have its input's type");
  return rows.combine<MulOp>(node.reshape(normalised, rows.sizes), 1);
}

} // namespace

ArrayRef<Rule> layerNormRules() {
  static constexpr Rule kRules[] = {
      {"LayerNormalization", buildLayerNorm},
      {"SimplifiedLayerNormalization", buildRmsNorm, nullptr,
       "ONNX Runtime's name for RMSNormalization"},
      {.type = "SkipLayerNormalization", .build = buildSkipLayerNorm, .domain = kOnnxRuntimeDomain},
      {"RMSNormalization", buildRmsNorm, nullptr, "The normalised axes are static"},
  };
  return kRules;
}

} // namespace mlir::norm::importer
