#include "Random.h"

#include <algorithm>
#include <cmath>

namespace normtest {

double Random::real(double lowest, double highest) {
  // Knuth's 64-bit linear congruential generator, whose high bits are the good ones.
  state = state * 6364136223846793005U + 1442695040888963407U;
  return lowest + (highest - lowest) * double(state >> 24) * 0x1p-40;
}

int64_t Random::integer(int64_t lowest, int64_t highest) {
  return lowest + int64_t(real(0, double(highest - lowest + 1)));
}

Shape Random::shape(int64_t mostPixels) {
  Shape shape{integer(1, 3), oneIn(2) ? integer(1, 40) : pick(Shape{1, 2, 4, 8, 12, 16, 32, 64})};
  int64_t spatialRank = integer(1, 3);
  auto longest = int64_t(std::pow(double(mostPixels), 1 / double(spatialRank)));
  for (int64_t axis = 0; axis < spatialRank; ++axis)
    shape.push_back(integer(1, longest));
  return shape;
}

Format Random::floatFormat() {
  return {.type = pick(kFloatTypes), .layout = pick(kLayouts), .zeroPadded = oneIn(3)};
}

Format Random::numericFormat() {
  Format format = floatFormat();
  format.type = pick(kNumericTypes);
  format.scale = float(real(0.02, 0.06));
  format.zeroPoint = int32_t(integer(-20, 20));
  format.lowestCode = int32_t(integer(-128, -127));
  return format;
}

NormActivation Random::activation() {
  return {int32_t(integer(NORM_IDENTITY, NORM_TANH)), float(real(-0.5, 1.5))};
}

Tensor Random::tensor(const Shape &shape, const Format &format, double lowest, double highest) {
  Array array{shape, Values(countElements(shape))};
  std::ranges::generate(array.values, [&] { return real(lowest, highest); });
  return {std::move(array), format};
}

Array Random::channels(const Shape &shape) {
  Array array{shape, Values(countElements(shape))};
  const int64_t plane = countElements(shape, 2);
  for (int64_t start = 0; start < std::ssize(array.values); start += plane) {
    double mean = real(-1, 1), spread = real(0.5, 2.5);
    std::generate_n(&array.values[start], plane, [&] { return mean + real(-spread, spread); });
  }
  return array;
}

Array Random::coefficients(const Shape &shape) {
  Array array{{shape[0], shape[1], 3}};
  for (int64_t left = shape[0] * shape[1]; left > 0; --left)
    array.values.insert(array.values.end(),
                        {real(-1, 1), real(0.4, 1.2) * (oneIn(4) ? -1 : 1), real(-0.5, 0.5)});
  return array;
}

Array Random::boxes(const Shape &shape, const Shape &map, double spatialScale) {
  Array array{shape};
  const double height = double(map[2]) / spatialScale, width = double(map[3]) / spatialScale;
  while (std::ssize(array.values) < countElements(shape)) {
    if (shape.back() == 5)
      array.values.push_back(double(integer(0, map[0] - 1)));
    const double left = real(-0.2, 0.9) * width, top = real(-0.2, 0.9) * height;
    array.values.insert(array.values.end(),
                        {left, top, left + real(-0.1, 1) * width, top + real(-0.1, 1) * height});
  }
  return array;
}

} // namespace normtest
