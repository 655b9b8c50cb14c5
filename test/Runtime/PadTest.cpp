#include "Harness.h"

#include <algorithm>

namespace normtest {
namespace {

class Pad : public DeviceTest {
protected:
  void checkEveryMode(const Shape &shape, const Shape &before, const Shape &padded,
                      const Format &format) {
    for (int32_t mode = NORM_PAD_CONSTANT; mode <= NORM_PAD_WRAP; ++mode) {
      NormPadDesc desc{.mode = mode, .value = -1.3};
      std::ranges::copy(before, desc.before);
      check(padCase(desc, random.tensor(shape, format), padded, format));
    }
  }

  void checkEveryModeAndLayout(const Shape &shape, const Shape &before, const Shape &padded) {
    for (NormLayout layout : kLayouts)
      checkEveryMode(shape, before, padded, {NORM_F16, layout});
  }
};
NORM_TEST_ON(Pad, NORM_CPU, NORM_CUDA);

TEST_P(Pad, EveryModeTypeAndLayout) {
  for (NormType type : kFloatTypes)
    for (NormLayout layout : kLayouts)
      checkEveryMode({2, 5, 3, 4, 6}, {0, 0, 1, 0, 3}, {2, 5, 5, 6, 10}, {type, layout});
  expectCudaKernels({"pad_16b", "pad_4b", "pad_2b"});
}

TEST_P(Pad, CropsBeforeItPads) {
  checkEveryModeAndLayout({2, 8, 7, 6}, {0, 0, -2, 4}, {2, 8, 10, 7});
}

TEST_P(Pad, BatchAndChannels) {
  checkEveryModeAndLayout({2, 5, 7}, {1, 2, 0}, {4, 9, 7});
  checkEveryModeAndLayout({2, 5, 7}, {0, 0, 0}, {2, 8, 7});
  checkEveryModeAndLayout({2, 37, 7}, {0, -3, 1}, {2, 30, 9});
}

TEST_P(Pad, WiderThanTheInput) {
  checkEveryModeAndLayout({1, 3, 1, 3}, {0, 0, 2, 301}, {1, 3, 4, 700});
}

TEST_P(Pad, ByNothing) { checkEveryModeAndLayout({2, 5, 7}, {0, 0, 0}, {2, 5, 7}); }

TEST_P(Pad, RanksThatOnlyTheLinearLayoutHas) {
  checkEveryMode({5}, {2}, {9}, {});
  checkEveryMode({3, 4}, {1, -1}, {5, 6}, {});
  checkEveryMode(Shape(8, 2), {1, 0, 1, 0, 1, 0, 1, 0}, Shape(8, 3), {NORM_BF16});
}

TEST_P(Pad, ConstantNeedsNoInput) {
  for (NormLayout layout : kLayouts) {
    const Format format{NORM_F16, layout};
    check(padCase({.before = {0, 0, 1}, .value = 2}, random.tensor({2, 3, 0}, format), {2, 3, 4},
                  format));
    check(padCase({.before = {0, 0, -9}, .value = 2}, random.tensor({2, 3, 5}, format), {2, 3, 4},
                  format));
    check(padCase({}, random.tensor({2, 3, 5}, format), {2, 3, 0}, format));
  }
}

TEST_P(Pad, RandomProblems) {
  for (int round = 0; round < 200; ++round) {
    const Shape shape = random.shape(40);
    NormPadDesc desc{.mode = int32_t(random.integer(NORM_PAD_CONSTANT, NORM_PAD_WRAP)),
                     .value = random.oneIn(2) ? 0 : 0.75};
    Shape padded = shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!random.oneIn(axis < 2 ? 4 : 1))
        continue;
      int64_t mostCropped = std::min<int64_t>((shape[axis] - 1) / 2, 3);
      desc.before[axis] = random.integer(-mostCropped, 3);
      padded[axis] += desc.before[axis] + random.integer(-mostCropped, 3);
    }
    const Tensor x = random.tensor(shape, random.floatFormat());
    check(padCase(desc, x, padded, random.oneIn(2) ? x.format : random.floatFormat()));
  }
}

} // namespace
} // namespace normtest
