// Picks elements by indices, which are whole numbers in f32.
#pragma once

#include "Import/Node.h"

namespace mlir::norm::importer {

void requireIndexable(Node &node, const Size &size);
/// As Gather: the indices' axes take the place of that one.
Value pickAlong(Node &node, Value data, int64_t axis, Value indices);
/// Constant indices.
Value indexTable(Node &node, const Shape &shape, function_ref<int64_t(int64_t)> index);
/// Of the first or the last maximum along an axis, which stays with a size of 1. A NaN wins.
Value positionOfMaximum(Node &node, Value input, int64_t axis, bool isLast = false);

/// The blocks of a tensor that each row of `indices` names.
struct NamedBlocks {
  NamedBlocks(const Shape &data, const HostTensor &indices) : shape(indices.shape) {
    require(!isReal(indices.type) && indices.rank() >= 1 && shape.back() >= 1 &&
                shape.back() <= std::ssize(data),
            "its indices must be rows of 1 to ", std::ssize(data), " integers");
    const int64_t depth = shape.pop_back_val();
    const ArrayRef<int64_t> inner = ArrayRef(data).drop_front(depth);
    shape.append(inner.begin(), inner.end());
    length = countElements(inner);
    blocks.resize(indices.count() / depth);
    for (int64_t at : llvm::seq(indices.count())) {
      const int64_t size = data[at % depth];
      blocks[at / depth] = blocks[at / depth] * size + checkedIndex(indices[at].integer, size);
    }
  }

  /// Of all the blocks together.
  Shape shape;
  int64_t length;
  std::vector<int64_t> blocks;
};

} // namespace mlir::norm::importer
