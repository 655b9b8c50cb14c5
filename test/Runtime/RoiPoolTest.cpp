#include "Harness.h"

#include <cmath>
#include <numeric>

namespace normtest {
namespace {

constexpr NormRoiPoolDesc kUnscaled{.spatialScale = 1};

Array counting(int64_t height, int64_t width, double first = 0) {
  Array x = filled({1, 1, height, width}, 0);
  std::iota(x.values.begin(), x.values.end(), first);
  return x;
}

/// Each is (image, x1, y1, x2, y2).
Array listed(const Values &boxes) { return {{std::ssize(boxes) / 5, 5}, boxes}; }

class RoiPool : public DeviceTest {
protected:
  /// In both output layouts, with and without the argmax.
  void checkEveryOutput(const NormRoiPoolDesc &desc, const Tensor &x, const Tensor &boxes,
                        int64_t height, int64_t width) {
    for (NormLayout layout : std::set<NormLayout>{NORM_LINEAR, x.format.layout}) {
      Case test = roiPoolCase(desc, x, boxes, height, width, layout);
      check(test);
      test.argmax.reset();
      check(test);
    }
  }

  /// Expects a hand-worked answer in every layout, of the reference too.
  void checkAnswer(const Array &x, const Array &boxes, int64_t height, int64_t width,
                   const Values &maxima, const Values &argmax, float scale = 1) {
    const NormRoiPoolDesc desc{.spatialScale = scale};
    const Case test = roiPoolCase(desc, x, boxes, height, width, NORM_LINEAR);
    EXPECT_EQ(test.expected.values, repeated(test.expected.shape, maxima).values);
    EXPECT_EQ(test.argmax->values, repeated(test.expected.shape, argmax).values);
    for (NormLayout layout : kLayouts)
      checkEveryOutput(desc, {x, {NORM_F32, layout}}, boxes, height, width);
  }
};
NORM_TEST_ON(RoiPool, NORM_CPU, NORM_CUDA);

TEST_P(RoiPool, EveryTypeLayoutAndChannelCount) {
  for (NormType type : kNumericTypes)
    for (NormLayout layout : kLayouts)
      for (int64_t channels : {1, 3, 20, 64, 131, 256}) {
        const Tensor x = random.tensor({2, channels, 11, 13}, {type, layout, 0.03F, -7});
        const Shape boxes = channels % 2 == 0 ? Shape{7, 5} : Shape{2, 4, 4};
        checkEveryOutput({.spatialScale = 0.0625F}, x, random.boxes(boxes, x.shape, 0.0625), 3, 4);
      }
  expectCudaKernels({"roi_pool_x8", "roi_pool_x4", "roi_pool_x4_paired", "roi_pool_x1"});
}

TEST_P(RoiPool, OneBinToMoreBinsThanPixels) {
  for (NormLayout layout : kLayouts)
    for (auto [height, width] : {std::pair(1, 1), {7, 7}, {14, 14}, {1, 300}, {33, 35}}) {
      const Tensor x = random.tensor({1, 5, 19, 17}, {NORM_F16, layout});
      checkEveryOutput(kUnscaled, x, random.boxes({4, 5}, x.shape), height, width);
    }
}

TEST_P(RoiPool, APlaneBeyondSharedMemory) {
  const Values corners{32639, 32767, 65407, 65535};
  checkAnswer(counting(256, 256), listed({0, 0, 0, 255, 255}), 2, 2, corners, corners);
}

TEST_P(RoiPool, NegativeMaximaSurvive) {
  Array x = counting(8, 8, 1);
  for (double &value : x.values)
    value = -value;
  checkAnswer(x, listed({0, 0, 0, 3, 3}), 2, 2, {-1, -3, -17, -19}, {0, 2, 16, 18});
}

TEST_P(RoiPool, BinEdgesAreComputedInF32) {
  const Values ends{8, 16, 24, 32, 40, 48, 57};
  checkAnswer(counting(1, 64), listed({0, 0, 0, 56, 0}), 1, 7, ends, ends);
}

// A reciprocal or a fused multiply-add moves an edge at only a few of these lengths.
TEST_P(RoiPool, BinEdgesAtEveryLength) {
  Values boxes;
  for (int last = 3; last < 300; ++last)
    boxes.insert(boxes.end(), {0, 3, 0, double(last), 0});
  // One channel rises and one falls, so both edges of each bin show.
  Array x{{1, 2, 1, 310}};
  for (double sign : {1, -1})
    for (int column = 0; column < 310; ++column)
      x.values.push_back(sign * column);
  for (int64_t bins : {3, 6, 7, 11, 13, 14})
    for (NormLayout layout : {NORM_LINEAR, NORM_CHANNEL_LAST_8})
      checkEveryOutput(kUnscaled, {x, {NORM_F32, layout}}, listed(boxes), 1, bins);
}

TEST_P(RoiPool, CornersRoundHalfAwayFromZero) {
  checkAnswer(counting(1, 8), listed({0, 1, 0, 5, 0}), 1, 1, {3}, {3}, 0.5F);
  checkAnswer(counting(1, 8, 1), listed({0, -1, 0, 0, 0}), 1, 2, {0, 1}, {-1, 0}, 0.5F);
  checkAnswer(counting(1, 8, 1), listed({0, 0, 0, 0.49999997, 0}), 1, 1, {1}, {0});
}

TEST_P(RoiPool, BothFormsOfBoxesAgree) {
  for (const Array &boxes : {listed({0, 0, 0, 3, 3}), Array{{1, 1, 4}, {0, 0, 3, 3}}})
    checkAnswer(counting(8, 8, 1), boxes, 2, 2, {10, 12, 26, 28}, {9, 11, 25, 27});
}

TEST_P(RoiPool, ABoxInsideOutIsOnePixel) {
  checkAnswer(counting(8, 8, 1), listed({0, 5, 2, 1, 0}), 2, 2, {22}, {21});
}

TEST_P(RoiPool, BadBoxesAreEmpty) {
  Values boxes;
  for (double image : Values{1, -1, -0.5, 1e30, NAN, INFINITY})
    boxes.insert(boxes.end(), {image, 0, 0, 3, 3});
  for (double coordinate : Values{1e30, -1e30, 0x1p24 + 2, -0x1p24 - 2, NAN, INFINITY, -INFINITY})
    for (int corner = 0; corner < 4; ++corner) {
      boxes.insert(boxes.end(), {0, 0, 0, 3, 3});
      boxes[boxes.size() - 1 - corner] = coordinate;
    }
  checkAnswer(counting(8, 8, 1), listed(boxes), 2, 2, {0}, {-1});
}

TEST_P(RoiPool, TheLargestBoxIsClampedToTheMap) {
  checkAnswer(counting(8, 8, 1), listed({0, -0x1p24, -0x1p24, 0x1p24, 0x1p24}), 1, 1, {64}, {63});
}

TEST_P(RoiPool, MoreBoxesThanAGridDimensionHolds) {
  const Tensor boxes = repeated({70000, 5}, {0, 0, 0, 3, 3});
  for (NormLayout layout : {NORM_LINEAR, NORM_BLOCKED_4})
    check(expecting(
        roiPoolCase(kUnscaled, {counting(8, 8, 1), {NORM_F32, layout}}, boxes, 2, 2, layout),
        {10, 12, 26, 28}));
}

TEST_P(RoiPool, NoBoxesLaunchNothing) {
  for (const Shape &boxes : {Shape{0, 5}, Shape{1, 0, 4}}) {
    const Case test = roiPoolCase(kUnscaled, counting(8, 8), filled(boxes, 0), 2, 2, NORM_LINEAR);
    check(test);
    EXPECT_STREQ(normOpKernels(create(test).get()), "");
  }
}

TEST_P(RoiPool, AnEmptyMapHasOnlyEmptyBins) {
  for (const Shape &shape : {Shape{0, 3, 4, 4}, Shape{1, 3, 0, 4}, Shape{1, 3, 4, 0}})
    checkAnswer(filled(shape, 0), listed({0, 0, 0, 3, 3}), 2, 2, {0}, {-1});
}

TEST_P(RoiPool, SkipsNaNsAndKeepsInfinities) {
  const Array x{{1, 1, 1, 10}, {NAN, -1, -2, NAN, NAN, NAN, NAN, -INFINITY, INFINITY, INFINITY}};
  const Array box = listed({0, 0, 0, 9, 0});
  checkAnswer(x, box, 1, 5, {-1, -2, 0, -INFINITY, INFINITY}, {1, 2, -1, 7, 8});
  for (NormType type : kFloatTypes)
    for (NormLayout layout : kLayouts)
      checkEveryOutput(kUnscaled, {repeated({1, 32, 1, 10}, x.values), {type, layout}}, box, 1, 5);
}

TEST_P(RoiPool, TheFirstOfEqualMaximaWins) {
  checkAnswer({{1, 1, 2, 3}, {0, 0, 7, 7, 0, 7}}, listed({0, 0, 0, 2, 1}), 1, 1, {7}, {2});
  for (NormType type : kNumericTypes)
    for (NormLayout layout : kLayouts) {
      const Tensor x(repeated({1, 32, 20, 21}, {1, 2, 0, 2, 1, 1, 2, 0, 0, 1, 1}), {type, layout});
      checkEveryOutput(kUnscaled, x, random.boxes({6, 5}, x.shape), 2, 2);
    }
}

TEST_P(RoiPool, Int8KeepsTheLowestCodeAndEmptyBinsAreTheZeroPoint) {
  const Tensor boxes = listed({0, 0, 0, 3, 3, 0, 9, 9, 12, 12});
  for (NormLayout layout : kLayouts) {
    const Tensor x(filled({1, 5, 4, 4}, -1000), {NORM_I8, layout, 0.5F, 9});
    checkEveryOutput(kUnscaled, x, boxes, 1, 1);
    Bytes codes(5, uint8_t(-128));
    codes.resize(10, 9);
    EXPECT_EQ(checkedOutput(roiPoolCase(kUnscaled, x, boxes, 1, 1, NORM_LINEAR)), codes);
  }
}

TEST_P(RoiPool, Int8PlanesNeedNoAlignment) {
  for (NormLayout layout : kLayouts) {
    const Tensor x = random.tensor({2, 5, 38, 63}, {NORM_I8, layout});
    checkEveryOutput(kUnscaled, x, random.boxes({2, 5, 4}, x.shape), 7, 7);
  }
}

TEST_P(RoiPool, RandomProblems) {
  for (int round = 0; round < 200; ++round) {
    const Shape shape{random.integer(1, 3), random.shape(1)[1], random.integer(1, 24),
                      random.integer(1, 24)};
    const Tensor x = random.tensor(shape, random.numericFormat());
    const NormRoiPoolDesc desc{.spatialScale = float(random.real(0.05, 2))};
    const int64_t count = random.integer(1, 6);
    const Shape boxes = random.oneIn(2) ? Shape{count, 5} : Shape{shape[0], count, 4};
    const int64_t height = random.integer(1, 8), width = random.integer(1, 8);
    const NormLayout layout = random.pick(std::array<NormLayout, 2>{NORM_LINEAR, x.format.layout});
    Case test = roiPoolCase(desc, x, random.boxes(boxes, x.shape, desc.spatialScale), height, width,
                            layout);
    if (random.oneIn(2))
      test.argmax.reset();
    test.firstConstant = random.integer(1, 3);
    check(test);
  }
}

TEST_P(RoiPool, LargeFasterRcnnHead) {
  for (const Format &format : {Format{NORM_F32}, Format{NORM_F16, NORM_CHANNEL_LAST_8}}) {
    const Tensor x = random.tensor({1, 128, 38, 63}, format);
    check(roiPoolCase({.spatialScale = 0.0625F}, x, random.boxes({1, 300, 4}, x.shape, 0.0625), 7,
                      7, NORM_LINEAR));
  }
}

} // namespace
} // namespace normtest
