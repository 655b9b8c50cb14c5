#pragma once

#include "Core/Tensor.h"

namespace normrt {

/// `batch` attentions. All tensors are linear and have one type, and the length of every row is a
/// multiple of kRowMultiple.
struct AttentionProblem {
  static constexpr int kRowMultiple = 8, kMostLeadingAxes = NORM_MAX_RANK - 2;

  /// Where a bias has the row of a query.
  NORM_HOST_DEVICE int64_t biasRow(int bias, int64_t matrix, int64_t query) const {
    int64_t offset = query * biases[bias].queryStride;
    for (int axis = leadingAxes - 1; axis >= 0; matrix /= leadingSizes[axis--])
      offset += matrix % leadingSizes[axis] * biases[bias].strides[axis];
    return offset;
  }

  NormType type;
  int64_t batch, queries, keys, depth, valueDepth;
  float scale;
  int leadingAxes, biasCount;
  int64_t leadingSizes[kMostLeadingAxes];
  struct Bias {
    int64_t strides[kMostLeadingAxes], queryStride;
  } biases[NORM_MAX_ATTENTION_BIASES];
};

} // namespace normrt
