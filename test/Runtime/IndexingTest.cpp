// The ops that read where another tensor says, and those that make or convert whole numbers.
#include "Harness.h"

#include <algorithm>
#include <cmath>

namespace normtest {
namespace {

class Indexing : public DeviceTest {};
NORM_TEST_ON(Indexing, NORM_CPU, NORM_CUDA);

/// f32 coordinates move a sample by a few of their ulps, in a map whose values span 7.
constexpr Tolerance kSampling{0.5, 1e-5, 0};

Expected gathered(const Array &x, const Array &indices, int axis, const Shape &shape) {
  const int64_t length = x.shape[axis], inner = countElements(shape, axis + 1);
  Expected expected{shape};
  Shape whole = shape;
  whole[axis] = length;
  for (int64_t at = 0; at < countElements(shape); ++at) {
    const double given = indices.values[broadcastOffset(indices.shape, shape, at)],
                 pick = given + (given < 0 ? double(length) : 0);
    const bool isInside = pick >= 0 && pick < double(length);
    const int64_t source =
        (at / inner / shape[axis] * length + (isInside ? int64_t(pick) : 0)) * inner + at % inner;
    expected.values.push_back(isInside ? x.values[broadcastOffset(x.shape, whole, source)] : NAN);
  }
  return expected;
}

TEST_P(Indexing, GatherAlongAnyAxisAlsoOutsideIt) {
  for (int round = 0; round < 60; ++round) {
    Shape shape = random.shape(30), own = shape, picks = shape;
    const auto axis = int32_t(random.integer(0, std::ssize(shape) - 1));
    for (size_t each = 0; each < shape.size(); ++each)
      (random.oneIn(2) ? own : picks)[each] = random.oneIn(3) ? 1 : shape[each];
    shape[axis] = picks[axis] = random.integer(1, 9);
    const Tensor x = random.tensor(own, random.floatFormat());
    const int64_t length = own[axis];
    Array indices = filled(picks, 0);
    for (double &index : indices.values)
      index = random.oneIn(50) ? NAN : double(random.integer(-length - 1, length));
    const Expected expected = gathered(x, indices, axis, shape);
    check({"gather",
           creator(normCreateGather, {.axis = axis}),
           expected,
           kExact,
           {x, indices},
           random.floatFormat()});
  }
}

/// The weight of each pixel along an axis.
Values gridWeights(const NormGridSampleDesc &desc, double coordinate, int64_t size) {
  const double last = double(size - 1), low = desc.alignsCorners != 0 ? 0 : -0.5, high = last - low;
  auto placed = [&](double x) {
    while (desc.padMode == NORM_PAD_REFLECT && high > low && (x < low || x > high))
      x = 2 * std::clamp(x, low, high) - x;
    return desc.padMode == NORM_PAD_CONSTANT ? x : std::clamp(x, 0., last);
  };
  const double x = low + (coordinate + 1) / 2 * (high - low);
  Values weights(size);
  auto add = [&](double position, double weight) {
    if (position >= 0 && position <= last)
      weights[size_t(position)] += weight;
  };
  if (desc.taps == 1)
    add(std::rint(placed(x)), 1);
  for (int tap = 1 - desc.taps / 2; tap <= desc.taps / 2; ++tap) {
    const double position = std::floor(x) + tap, d = std::abs(x - position), a = -0.75;
    const double cubic = d <= 1 ? (a + 2) * d * d * d - (a + 3) * d * d + 1
                                : a * (d * d * d - 5 * d * d + 8 * d - 4);
    add(placed(position), desc.taps == 2 ? 1 - d : cubic);
  }
  return weights;
}

TEST_P(Indexing, GridSampleInEveryMode) {
  for (int round = 0; round < 90; ++round) {
    const NormGridSampleDesc desc{0, 1 << round % 3, round / 3 % 3, round / 9 % 2};
    const int64_t axes = random.integer(1, 3);
    Shape own{2, random.pick(Shape{1, 3, 11})}, shape = own, ofGrid{2};
    for (int64_t axis = 0; axis < axes; ++axis) {
      own.push_back(random.integer(1, 5));
      ofGrid.push_back(shape.emplace_back(random.integer(1, 3)));
    }
    ofGrid.push_back(axes);
    const Tensor x = random.tensor(own, random.floatFormat()),
                 grid = random.tensor(ofGrid, {}, -2.5, 2.5);
    const int64_t positions = countElements(shape, 2), plane = countElements(own, 2);
    Expected expected{shape, Values(countElements(shape)), Values(countElements(shape), 7)};
    for (int64_t at = 0; at < countElements(shape); ++at) {
      const int64_t map = at / positions, place = map / own[1] * positions + at % positions;
      std::vector<Values> weights(axes);
      for (int64_t axis = 0; axis < axes; ++axis)
        weights[axis] = gridWeights(desc, grid.values[place * axes + axis], own[axes + 1 - axis]);
      for (int64_t pixel = 0; pixel < plane; ++pixel) {
        double term = x.values[map * plane + pixel];
        for (int64_t axis = 0, rest = pixel; axis < axes; rest /= std::ssize(weights[axis++]))
          term *= weights[axis][rest % std::ssize(weights[axis])];
        expected.values[at] += term;
      }
    }
    check({"grid_sample " + std::to_string(round),
           creator(normCreateGridSample, desc),
           expected,
           kSampling,
           {x, grid},
           x.format});
  }
}

TEST_P(Indexing, GridSampleFarAwayAndAtNaN) {
  const Array x{{1, 1, 2}, {3, 5}}, grid{{1, 4, 1}, {-INFINITY, 1e30, NAN, 0}};
  for (auto [mode, values] : {std::pair(NORM_PAD_CONSTANT, Values{0, 0, NAN, 4}),
                              std::pair(NORM_PAD_EDGE, Values{3, 5, NAN, 4})})
    check({"grid_sample",
           creator(normCreateGridSample, {0, 2, mode}),
           {{1, 1, 4}, values},
           kExact,
           {x, grid}});
}

/// On a plane that rises linearly, the mean of a bin's samples is the value at its centre.
TEST_P(Indexing, RoiAlignOfARampAndOfBadBoxes) {
  constexpr int64_t kSide = 12;
  Array ramps = filled({2, 3, kSide, kSide}, 0);
  auto ramp = [](int64_t map, double y, double x) { return double(map) + y / 2 - x / 4; };
  for (int64_t at = 0; at < countElements(ramps.shape); ++at)
    ramps.values[at] = ramp(at / kSide / kSide, double(at / kSide % kSide), double(at % kSide));
  for (int round = 0; round < 12; ++round) {
    const NormRoiAlignDesc desc{0, 0.5F, round % 3, 0, round % 2};
    Array corners{{7, 5}, {2, 1, 1, 9, 9, 0, NAN, 1, 9, 9, 0, 1, 1, INFINITY, 9}};
    for (int box = 3; box < 7; ++box)
      corners.values.insert(corners.values.end(),
                            {double(box % 2), random.real(2, 9), random.real(2, 9),
                             random.real(12, 21), random.real(12, 21)});
    const Tensor x(ramps, random.floatFormat()), boxes(corners);
    Expected expected{{7, 3, 2, 4}, Values(168, NAN), Values(168, 7)};
    for (int64_t at = 72; at < 168; ++at) {
      const double *box = &boxes.values[at / 24 * 5];
      auto centre = [&](int field, int64_t bin, double bins) {
        return (box[field] + (box[field + 2] - box[field]) * (double(bin) + 0.5) / bins) / 2 -
               desc.isHalfPixel * 0.5;
      };
      expected.values[at] =
          ramp(int64_t(box[0]) * 3 + at / 8 % 3, centre(2, at / 4 % 2, 2), centre(1, at % 4, 4));
    }
    check({"roi_align",
           creator(normCreateRoiAlign, desc),
           expected,
           kSampling,
           {x, boxes},
           {x.format.type}});
  }
}

TEST_P(Indexing, RangeCountsUp) {
  Expected expected{{2500}, Values(2500)};
  std::ranges::generate(expected.values, [next = -7]() mutable { return next++; });
  for (NormType type : kFloatTypes)
    check({"range", creator(normCreateRange, {.first = -7}), expected, kExact, {}, {type}});
}

TEST_P(Indexing, IntegersConvertToAndFromFloats) {
  const Array reals{{1, 2, 3}, {-2.75, 2.75, 0x1p24 - 1, 0x1p24, NAN, 0}};
  const Array integers{reals.shape, {-2, 2, 0x1p24 - 1, INT32_MIN, INT32_MIN, 0}};
  check(expecting(convertCase({reals, {NORM_F32, NORM_CHANNEL_LAST_8}}, {NORM_I32}),
                  integers.values));
  check(convertCase({integers, {NORM_I32}}, {NORM_BF16, NORM_CHANNEL_LAST}));
}

} // namespace
} // namespace normtest
