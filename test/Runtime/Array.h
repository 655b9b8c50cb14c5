#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace normtest {

using Shape = std::vector<int64_t>;
using Values = std::vector<double>;

/// Numbers in row-major order of their logical indices.
struct Array {
  Shape shape;
  Values values;
};

/// What an op should give, before it is rounded to the output's type.
struct Expected {
  Shape shape;
  Values values;
  /// The size of the terms behind each value, which sets its f32 error. Empty: the value's own.
  Values magnitudes;
  /// What a back end may round to the output's type on the way to each value, if anything.
  Values intermediates;
};

/// The product of the sizes from `firstAxis` on.
inline int64_t countElements(const Shape &shape, int64_t firstAxis = 0) {
  int64_t count = 1;
  for (int64_t axis = firstAxis; axis < std::ssize(shape); ++axis)
    count *= shape[axis];
  return count;
}

/// Where an array whose sizes of 1 are repeated to give `shape` has the element `index` of that.
inline int64_t broadcastOffset(const Shape &own, const Shape &shape, int64_t index) {
  int64_t offset = 0, stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis], stride *= own[axis])
    offset += index % shape[axis] % own[axis] * stride;
  return offset;
}

} // namespace normtest
