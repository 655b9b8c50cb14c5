#include "Harness.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace normtest {
namespace {

class StridedCopy : public DeviceTest {
protected:
  Bytes checkTransposed(const std::vector<int32_t> &axes, const Tensor &x) {
    NormStridedCopyDesc desc{};
    Shape shape;
    for (int32_t axis : axes) {
      desc.axes[shape.size()] = axis;
      shape.push_back(x.shape[axis]);
    }
    Format output = x.format;
    output.layout = NORM_LINEAR;
    return checkedOutput(stridedCopyCase(desc, x, shape, output));
  }
};
NORM_TEST_ON(StridedCopy, NORM_CPU, NORM_CUDA);

TEST_P(StridedCopy, EveryPermutationInEveryLayout) {
  for (NormLayout layout : kLayouts) {
    const Tensor x = random.tensor({2, 5, 3, 8}, {kNumericTypes[layout % 4], layout});
    std::vector axes{0, 1, 2, 3};
    do
      checkTransposed(axes, x);
    while (std::ranges::next_permutation(axes).found);
  }
  expectCudaKernels({"strided_copy_16b", "strided_copy_4b", "strided_copy_2b", "strided_copy_1b"});
}

TEST_P(StridedCopy, MatricesAreTransposedInTiles) {
  for (NormType type : kNumericTypes) {
    checkTransposed({1, 0}, random.tensor({1031, 3}, {type}));
    checkTransposed({1, 0}, random.tensor({2, 1031}, {type}));
    checkTransposed({0, 2, 1}, random.tensor({2, 130, 300}, {type}));
    checkTransposed({0, 2, 3, 1}, random.tensor({3, 24, 7, 9}, {type}));
  }
  expectCudaKernels({"transpose_"});
}

TEST_P(StridedCopy, SlicesAtEveryAlignment) {
  const Tensor x = random.tensor({3, 64}, {NORM_F16});
  for (int64_t start : {0, 1, 2, 8})
    for (int64_t size : {1, 7, 10, 48})
      check(stridedCopyCase({.axes = {0, 1}, .starts = {1, start}}, x, {2, size}, x.format));
}

TEST_P(StridedCopy, ReversesALongRow) {
  const Tensor x = random.tensor({40001});
  check(stridedCopyCase({.starts = {40000}, .steps = {-1}}, x, x.shape, {}));
}

TEST_P(StridedCopy, OneElementMayHaveAnyStep) {
  for (int64_t step : {INT64_MAX, INT64_MIN})
    check(stridedCopyCase({.axes = {0, 1}, .starts = {2}, .steps = {step}}, random.tensor({3, 5}),
                          {1, 5}, {}));
}

TEST_P(StridedCopy, RepeatsEveryAxisAtRanksZeroToEight) {
  NormStridedCopyDesc desc{};
  std::iota(desc.axes, desc.axes + NORM_MAX_RANK, 0);
  for (size_t rank = 0; rank <= NORM_MAX_RANK; ++rank)
    check(stridedCopyCase(desc, random.tensor(Shape(rank, 2)), Shape(rank, 4), {}));
}

TEST_P(StridedCopy, KeepsEveryBit) {
  Tensor x(repeated({2, 2}, {NAN, 1, -0.0, INFINITY}), {NORM_F16});
  x.bytes[0] = 0x55;
  const Bytes &from = x.bytes;
  EXPECT_EQ(checkTransposed({1, 0}, x),
            (Bytes{from[0], from[1], from[4], from[5], from[2], from[3], from[6], from[7]}));
  checkTransposed({2, 1, 0}, {repeated({2, 3, 4}, {-7, 0, 5, 1 << 20, 9}), {NORM_I32}});
}

TEST_P(StridedCopy, EmptyTensors) {
  check(stridedCopyCase({.axes = {1, 0}}, random.tensor({0, 3}), {3, 0}, {}));
  check(stridedCopyCase({.axes = {0, 1}, .starts = {2}}, random.tensor({2, 3}), {0, 3}, {}));
}

TEST_P(StridedCopy, RandomProblems) {
  for (int round = 0; round < 300; ++round) {
    const Tensor x = random.tensor(random.shape(60), random.floatFormat());
    NormStridedCopyDesc desc{};
    for (int32_t axis = 0; axis < std::ssize(x.shape); ++axis) {
      desc.axes[axis] = axis;
      std::swap(desc.axes[axis], desc.axes[random.oneIn(2) ? axis : random.integer(0, axis)]);
    }
    Shape shape;
    for (size_t axis = 0; axis < x.shape.size(); ++axis) {
      const int64_t size = x.shape[desc.axes[axis]];
      if (random.oneIn(2)) {
        shape.push_back(size * random.pick(Shape{1, 1, 1, 2, 3}));
        continue;
      }
      const int64_t start = desc.starts[axis] = random.integer(0, size - 1);
      const int64_t step = desc.steps[axis] = random.pick(Shape{1, 1, 2, -1, -3});
      shape.push_back(
          random.integer(1, 1 + (step > 0 ? size - 1 - start : start) / std::abs(step)));
    }
    Case test = stridedCopyCase(desc, x, shape, random.floatFormat());
    test.firstConstant = random.integer(0, 3);
    check(test);
  }
}

} // namespace
} // namespace normtest
