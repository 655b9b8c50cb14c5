#pragma once

#include "Storage.h"

namespace normtest {

/// Draws without the standard distributions, whose numbers differ between libraries.
class Random {
public:
  double real(double lowest, double highest);
  /// Both ends included.
  int64_t integer(int64_t lowest, int64_t highest);
  bool oneIn(int64_t count) { return integer(1, count) == 1; }
  template <class List> auto pick(const List &list) {
    return list[integer(0, std::ssize(list) - 1)];
  }

  /// Of rank 3 to 5, with channels on both sides of each layout's vector width.
  Shape shape(int64_t mostPixels);
  Format floatFormat();
  Format numericFormat();
  NormActivation activation();

  Tensor tensor(const Shape &shape, const Format &format = {}, double lowest = -3.5,
                double highest = 3.5);
  /// Each channel of each sample has its own mean and spread, so that mixing them up shows.
  Array channels(const Shape &shape);
  /// A pivot, a gain and an offset for each channel of each sample of a tensor of this shape.
  Array coefficients(const Shape &shape);
  /// [R, 5] or [N, R, 4] boxes for a map [N, C, H, W]. Some overhang it, and some are inside out.
  Array boxes(const Shape &shape, const Shape &map, double spatialScale = 1);

private:
  uint64_t state = 1;
};

} // namespace normtest
