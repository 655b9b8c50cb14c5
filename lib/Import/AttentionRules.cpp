// ONNX's Attention, as its pieces. They are recognised again, as any exporter's are.
#include "Import/Rules.h"
#include "Import/Strides.h"

#include <cmath>

namespace mlir::norm::importer {
namespace {

Value swapTokensAndHeads(Node &node, Value tensor) {
  return node.build<TransposeOp>(tensor, tensor, Shape{0, 2, 1, 3});
}

/// As [batch, heads, tokens, depth].
Value withHeads(Node &node, unsigned index, StringRef countAttribute) {
  const SmallVector<Size> sizes = node.sizesOf(index);
  node.ignore({countAttribute});
  if (sizes.size() == 4)
    return node.tensor(index);
  const int64_t heads = node.integer(countAttribute);
  require(sizes.size() == 3 && heads > 0, "its inputs must have rank 4, or rank 3 and some heads");
  return swapTokensAndHeads(
      node, node.reshape(node.tensor(index), {sizes[0], sizes[1], heads, sizes[2] / heads}));
}

/// Neighbouring heads of the queries may share their keys and values.
Value repeatHeads(Node &node, Value tensor, const Size &heads) {
  const SmallVector<Size> sizes = node.model.sizes.sizesOf(tensor);
  if (sizes[1].staticValue() == heads.staticValue())
    return tensor;
  Item groups = node.reshape(tensor, {sizes[0], sizes[1], 1, sizes[2], sizes[3]});
  const Strides read({sizes[0], sizes[1], heads / sizes[1], sizes[2], sizes[3]});
  return node.reshape(copyStrided(node, groups, read).tensor,
                      {sizes[0], heads, sizes[2], sizes[3]});
}

Item buildAttention(Node &node) {
  const Value q = withHeads(node, 0, "q_num_heads");
  const SmallVector<Size> sizes = node.model.sizes.sizesOf(q);
  require(sizes[1].isStatic() && sizes[3].isStatic(),
          "its heads need static sizes; fix them with --shape");
  const Value k = repeatHeads(node, withHeads(node, 1, "kv_num_heads"), sizes[1]);
  const Value v = repeatHeads(node, withHeads(node, 2, "kv_num_heads"), sizes[1]);
  // The softmax is always in f32, and the other attribute concerns an output that is refused.
  node.ignore({"softmax_precision", "qk_matmul_output_mode"});
  auto multiply = [&](Value lhs, Value rhs, bool isTransposed) {
    return node.build<MatmulOp>(lhs, lhs, rhs, Value(), false, isTransposed, false,
                                ActivationAttr());
  };
  const Type element = tensorType(q).getElementType();
  const float scale = node.real("scale", 1 / std::sqrt(float(sizes[3].staticValue())));
  Value scores = node.buildBinary<MulOp>(multiply(q, k, true), node.scalar(scale));
  if (const float cap = node.real("softcap", 0); cap != 0)
    scores = node.step("mul", {node.step("tanh", {node.step("div", {scores, cap})}), cap}, element);
  auto masked = [&](Value isKept) {
    return node.buildBinary<AddOp>(scores, node.step("select", {isKept, 0.F, -INFINITY}, element));
  };
  if (node.has(3))
    scores = isReal(node.input(3).type()) ? node.buildBinary<AddOp>(scores, node.tensor(3))
                                          : masked(node.numbers(3));
  if (node.integer("is_causal", 0) != 0) {
    const Value keys = node.positions(node.model.sizes.sizesOf(k)[2]);
    scores = masked(node.step("less_or_equal", {keys, node.positions(sizes[2], 0, 2)}));
  }
  const Value result = multiply(node.build<SoftmaxOp>(scores, scores, 3), v, false);
  if (node.sizesOf(0).size() == 4)
    return result;
  return node.reshape(swapTokensAndHeads(node, result),
                      {sizes[0], sizes[2], sizes[1] * node.model.sizes.sizesOf(v)[3]});
}

} // namespace

ArrayRef<Rule> attentionRules() {
  static constexpr Rule kRules[] = {
      {"Attention", buildAttention, nullptr, "One output, and no past keys or values"}};
  return kRules;
}

} // namespace mlir::norm::importer
