#include "Import/Picking.h"

namespace mlir::norm::importer {

void requireIndexable(Node &node, const Size &size) {
  constexpr int64_t kLongest = 1 << 24;
  node.requireEqual(min(size, kLongest), size,
                    "it indexes more than 2^24 elements, which is the limit");
}

Value pickAlong(Node &node, Value data, int64_t axis, Value indices) {
  SmallVector<Size> sizes = node.model.sizes.sizesOf(data);
  const SmallVector<Size> picks = node.model.sizes.sizesOf(indices);
  requireIndexable(node, sizes[axis]);
  const Value rows = node.reshape(data, {product(ArrayRef(sizes).take_front(axis)), sizes[axis],
                                         product(ArrayRef(sizes).drop_front(axis + 1))});
  const Value picked =
      node.build<GatherOp>(rows, rows, node.reshape(indices, {1, product(picks), 1}), 1);
  sizes.insert(sizes.erase(sizes.begin() + axis), picks.begin(), picks.end());
  return node.reshape(picked, sizes);
}

Value indexTable(Node &node, const Shape &shape, function_ref<int64_t(int64_t)> index) {
  return node.materialize(node.fold(onnx::TensorProto::FLOAT, shape,
                                    [&](int64_t at) { return Scalar{.real = double(index(at))}; }));
}

Value positionOfMaximum(Node &node, Value input, int64_t axis, bool isLast) {
  const SmallVector<Size> sizes = node.model.sizes.sizesOf(input);
  requireIndexable(node, sizes[axis]);
  auto largest = [&](Value tensor) {
    return node.build<ReduceOp>(tensor, tensor, ReduceKind::max, Shape{axis});
  };
  const Value isPeak = node.step("equal", {input, largest(input)});
  const Value wins = node.step("select", {node.step("equal", {input, input}), isPeak, 1.F});
  const Value rank =
      node.step("mul", {node.positions(sizes[axis], axis, std::ssize(sizes)), isLast ? 1.F : -1.F});
  return node.step("abs", {largest(node.step("select", {wins, rank, -INFINITY}))});
}

} // namespace mlir::norm::importer
