#include "Harness.h"

#include <cmath>

namespace normtest {
namespace {

class Convert : public DeviceTest {};
NORM_TEST_ON(Convert, NORM_CPU, NORM_CUDA);

TEST_P(Convert, EveryPairOfLayoutsAndTypes) {
  for (const Shape &shape : {Shape{2, 37, 3, 5}, Shape{1, 12, 2, 4, 5}})
    for (NormType fromType : kNumericTypes)
      for (NormLayout from : kLayouts) {
        const Tensor x = random.tensor(shape, {fromType, from, 0.03F, -3});
        for (NormType toType : kNumericTypes)
          for (NormLayout to : kLayouts)
            check(convertCase(x, {toType, to, 0.02F, 5}));
      }
  expectCudaKernels({"copy", "elementwise_x8", "elementwise_x4"});
  for (const std::string from : {"transpose_channels", "transpose_wrapping"})
    expectCudaKernels({from + "_pixels", from + "_channels", from + "_wrapping"});
  expectCudaKernels({"transpose_pixels_channels", "transpose_pixels_wrapping"});
}

TEST_P(Convert, NarrowShortAndManyTiles) {
  for (const Shape &shape : {Shape{2, 1, 9001}, Shape{1, 3, 4104}, Shape{3, 1031, 1},
                             Shape{1, 2100, 3}, Shape{2, 72, 600}, Shape{2, 99, 601}})
    for (NormLayout from : kLayouts) {
      const Tensor x = random.tensor(shape, {NORM_F16, from});
      for (NormLayout to : kLayouts)
        check(convertCase(x, {NORM_F16, to}));
    }
}

TEST_P(Convert, OnesLie32ApartInABlockedLayout) {
  const Tensor ones(filled({1, 1, 2, 2}, 1));
  const Format blocked{.layout = NORM_BLOCKED_32, .zeroPadded = true};
  Values lanes(32);
  lanes[0] = 1;
  EXPECT_EQ(checkedOutput(convertCase(ones, blocked)), Tensor(repeated({128}, lanes)).bytes);
  EXPECT_EQ(checkedOutput(convertCase({ones, blocked}, {})), ones.bytes);
}

TEST_P(Convert, LayoutsWithTheSameOffsetsAreOnlyCopied) {
  for (NormLayout from : {NORM_BLOCKED_32, NORM_CHANNEL_LAST}) {
    const Case test = convertCase(random.tensor({2, 32, 3, 4, 5}, {NORM_F16, from}),
                                  {NORM_F16, NORM_CHANNEL_LAST_8});
    Op op = create(test);
    check(test, op);
    EXPECT_STREQ(normOpKernels(op.get()), "copy");
  }
}

TEST_P(Convert, KeepsEveryBitWhereTheTypeStays) {
  const Shape shape{2, 32, 500};
  for (NormType type : {NORM_F32, NORM_F16, NORM_BF16, NORM_I8, NORM_I32}) {
    // Random bytes include subnormal numbers and NaNs with payloads, which no double carries.
    Case test = convertCase({filled(shape, 0), {type}}, {type, NORM_CHANNEL_LAST});
    for (uint8_t &byte : test.inputs[0].bytes)
      byte = uint8_t(random.integer(0, 255));
    Op op = create(test);
    const Launch launch(context(), op.get(), test);
    launch.load(test);
    requireOk(launch.enqueue());
    const Bytes output = launch.output.read();
    const Placement to(shape, NORM_CHANNEL_LAST);
    for (int64_t index = 0; index < countElements(shape); ++index) {
      int64_t row = index / to.plane;
      ASSERT_EQ(
          loadBits(output, type, to.offset(row / to.channels, row % to.channels, index % to.plane)),
          loadBits(test.inputs[0].bytes, type, index))
          << toString(test) << " at " << index;
    }
  }
}

TEST_P(Convert, RoundsEveryTieOfTheNarrowTypesToEven) {
  for (NormType type : {NORM_F16, NORM_BF16}) {
    Array numbers{{1, 2, 32768}}, ties = numbers;
    for (uint32_t bits = 0; bits < 65536; ++bits) {
      double number = decode({type}, bits);
      numbers.values.push_back(number);
      ties.values.push_back(
          std::isfinite(number) ? number + std::copysign(ulp(type, number) / 2, number) : number);
    }
    for (NormLayout layout : {NORM_LINEAR, NORM_CHANNEL_LAST}) {
      check(convertCase({numbers, {type}}, {NORM_F32, layout}));
      check(convertCase(ties, {type, layout}));
    }
  }
}

TEST_P(Convert, QuantisesTiesToEvenAndSaturates) {
  for (float scale : {0.25F, 0.1F, 0.0371F})
    for (int32_t zeroPoint : {0, 3, -128})
      for (NormLayout layout : {NORM_LINEAR, NORM_BLOCKED_4}) {
        Array x{{1, 2, 602}, {INFINITY, -INFINITY, 1e30, -1e30}};
        for (int halfSteps = -600; halfSteps < 600; ++halfSteps)
          x.values.push_back(halfSteps * 0.5 * scale);
        for (int32_t lowest : {-127, -128})
          if (lowest <= zeroPoint)
            check(convertCase(x, {NORM_I8, layout, scale, zeroPoint, lowest}));
      }
}

TEST_P(Convert, ScalarsAndEmptyTensors) {
  check(convertCase(random.tensor({}), {NORM_F16}));
  check(convertCase(random.tensor({2, 3, 0}), {NORM_F16, NORM_BLOCKED_4}));
}

TEST_P(Convert, RandomProblems) {
  for (int round = 0; round < 200; ++round) {
    const Shape shape = random.shape(600);
    const Tensor x = random.tensor(shape, random.numericFormat());
    check(convertCase(x, random.numericFormat()));
  }
}

} // namespace
} // namespace normtest
