// What the ops with a sliding window share.
#pragma once

#include "NormDialect/NormDialect.h"

namespace mlir::norm {

/// The runtime's limit on any one number of a window.
inline constexpr int64_t kMaxWindowEntry = int64_t{1} << 18;

using OptionalList = std::optional<ArrayRef<int64_t>>;

inline LogicalResult verifyList(Operation *op, StringRef name, OptionalList list, int64_t lowest) {
  int64_t axes = tensorType(op->getOperand(0)).getRank() - 2;
  if (list && std::ssize(*list) != axes)
    return op->emitOpError() << name << " has " << list->size() << " entries but there are " << axes
                             << " spatial axes";
  for (int64_t entry : list.value_or(ArrayRef<int64_t>()))
    if (entry < lowest || entry > kMaxWindowEntry)
      return op->emitOpError() << name << " has the entry " << entry << ", which is not in "
                               << lowest << " to 2^18";
  return success();
}

/// A window with its defaults filled in.
struct Window : NormWindow {
  template <class Op> Window(Op op, ArrayRef<int64_t> taps) : NormWindow{}, taps(taps) {
    auto fill = [&](int64_t *entries, OptionalList list, int64_t fallback) {
      for (size_t axis = 0; axis < taps.size(); ++axis)
        entries[axis] = list ? (*list)[axis] : fallback;
    };
    fill(strides, op.getStrides(), 1);
    fill(dilations, op.getDilations(), 1);
    fill(padBefore, op.getPadBefore(), 0);
    fill(padAfter, op.getPadAfter(), 0);
  }

  /// From the first tap to the last.
  int64_t span(size_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }

  /// Whether each tap of a transposed convolution has outputs of its own.
  bool hasSeparateTaps() const {
    for (size_t axis = 0; axis < taps.size(); ++axis)
      if (taps[axis] != strides[axis] || dilations[axis] != 1 || padBefore[axis] != 0 ||
          padAfter[axis] != 0)
        return false;
    return true;
  }

  /// How much longer the window is than the padding.
  int64_t reach(size_t axis) const { return span(axis) - padBefore[axis] - padAfter[axis]; }

  /// Sizes too small for one window give zero or less.
  Size count(size_t axis, const Size &size, bool ceil) const {
    int64_t stride = strides[axis];
    if (!ceil)
      return (size + (stride - reach(axis))) / stride;
    return min((size + (2 * stride - 1 - reach(axis))) / stride,
               (size + (padBefore[axis] + stride - 1)) / stride);
  }

  ArrayRef<int64_t> taps;
};

/// Of an op with a filter.
template <class Op> Window windowOf(Op op) {
  return {op, op.getFilter().getType().getShape().drop_front(2)};
}

template <class Op> LogicalResult verifyWindow(Op op, ArrayRef<int64_t> taps) {
  return success(succeeded(verifyList(op, "the window", taps, 1)) &&
                 succeeded(verifyList(op, "strides", op.getStrides(), 1)) &&
                 succeeded(verifyList(op, "dilations", op.getDilations(), 1)) &&
                 succeeded(verifyList(op, "pad_before", op.getPadBefore(), 0)) &&
                 succeeded(verifyList(op, "pad_after", op.getPadAfter(), 0)));
}

} // namespace mlir::norm
