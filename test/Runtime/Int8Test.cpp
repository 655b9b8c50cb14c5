// Convolutions in int8, and the ops that fit a float tensor into it.
#include "FusedTest.h"
#include "Reference.h"

#include <cmath>

namespace normtest {
namespace {

constexpr NormActivation kQuarterLeaky{NORM_LEAKY_RELU, 0.25F};

Source codes(int64_t channels, NormLayout layout, int32_t zeroPoint = 0) {
  return {.channels = channels, .format = Format{NORM_I8, layout, 0.5F, zeroPoint}};
}

class Int8Convolution : public FusedTest {
protected:
  /// Returns whether a kernel of integers took it.
  bool checkExactly(const FusedLayer &layer) {
    Case test = randomInt8Case(random, layer);
    if (!isCuda()) {
      for (const char *way : {"direct", "library"}) {
        setOption("cpu.convolution", way);
        check(test);
      }
      setOption("cpu.convolution", "");
      return runs(create(test), "finish_sums");
    }
    const bool isTaken = checkTilings(test) > 0;
    if (normDeviceArch(context()) == 90 && checksWarpLoop()) {
      setOption("cuda.arch", "86");
      EXPECT_EQ(checkTilings(test) > 0, isTaken) << toString(test);
      setOption("cuda.arch", "");
    }
    if (isTaken)
      check(test);
    // cuDNN may take its floats through Winograd's transform.
    test.tolerance = {1, 1e-4, 1};
    test.expected.magnitudes.assign(test.expected.values.size(), 10);
    if (!isUnderRacecheck())
      check(test, tryForce(test, "library"));
    return isTaken;
  }

  void checkAll(const std::vector<FusedLayer> &layers) {
    for (const FusedLayer &layer : layers)
      EXPECT_TRUE(checkExactly(layer)) << layer.outputChannels << " outputs";
  }
};
NORM_TEST_ON(Int8Convolution, NORM_CPU, NORM_CUDA);

TEST_P(Int8Convolution, TheLayersOfAUNet) {
  checkAll({{.sources = {normalised(32, kQuarterLeaky)},
             .outputChannels = 32,
             .taps = {3, 3, 3},
             .sizes = {5, 16, 33},
             .batch = 2,
             .hasStatistics = true,
             .findsExtremes = true},
            {.sources = {normalised(32, {}), normalised(32, kQuarterLeaky)},
             .outputChannels = 32,
             .taps = {3, 3, 3},
             .sizes = {3, 18, 7},
             .hasStatistics = true,
             .findsExtremes = true},
            {.sources = {normalised(32, kRelu)},
             .outputChannels = 64,
             .taps = {3, 3, 3},
             .sizes = {6, 9, 35},
             .strides = {2, 2, 2},
             .hasBias = true,
             .hasStatistics = true},
            {.sources = {normalised(160, kRelu)},
             .outputChannels = 136,
             .taps = {3, 3, 3},
             .sizes = {3, 4, 5},
             .batch = 2,
             .hasStatistics = true,
             .findsExtremes = true},
            {.sources = {{48, kRelu, {2, 2}}},
             .outputChannels = 70,
             .taps = {3, 3},
             .sizes = {18, 20},
             .reflects = true,
             .hasBias = true,
             .activation = kQuarterLeaky,
             .afterResidual = kRelu,
             .findsExtremes = true}});
  expectCudaKernels({"fused_convolution(3,32,patch)_int8", "merge_extremes", "add_parts"});
}

TEST_P(Int8Convolution, ReadsAndWritesCodes) {
  auto stored = [](NormLayout layout, int32_t zeroPoint) {
    return Format{NORM_I8, layout, 0.07F, zeroPoint};
  };
  checkAll({{.sources = {codes(96, NORM_BLOCKED_32, -128)},
             .outputChannels = 64,
             .taps = {3, 3, 3},
             .sizes = {3, 5, 18},
             .batch = 2,
             .hasBias = true,
             .activation = kRelu,
             .output = stored(NORM_BLOCKED_32, -128)},
            {.sources = {codes(3, NORM_CHANNEL_LAST_8)},
             .outputChannels = 8,
             .taps = {9, 9},
             .sizes = {11, 40},
             .reflects = true,
             .hasBias = true,
             .output = stored(NORM_CHANNEL_LAST_8, 0)},
            {.sources = {codes(40, NORM_BLOCKED_32, 17)},
             .outputChannels = 3,
             .taps = {3, 3},
             .sizes = {19, 9},
             .strides = {2, 2},
             .output = stored(NORM_BLOCKED_32, 5)},
            {.sources = {codes(9, NORM_LINEAR), normalised(8, kRelu)},
             .outputChannels = 20,
             .taps = {1, 1},
             .sizes = {17, 18},
             .output = stored(NORM_LINEAR, -3),
             .afterResidual = kRelu}});
}

TEST_P(Int8Convolution, WhatOnlyFloatsTake) {
  EXPECT_FALSE(checkExactly({.sources = {codes(8, NORM_LINEAR, 9)},
                             .outputChannels = 5,
                             .taps = {3, 3},
                             .sizes = {4, 5},
                             .strides = {2, 2},
                             .transposed = true}));
  EXPECT_EQ(checkExactly({.sources = {codes(8, NORM_LINEAR, 9), codes(5, NORM_LINEAR, -40)},
                          .outputChannels = 5,
                          .taps = {3},
                          .sizes = {40}}),
            !isCuda());
}

// Two such products overflow the 16 bits in which oneDNN adds them without VNNI.
TEST_P(Int8Convolution, TheLargestProductsDoNotSaturate) {
  for (const double weight : {-128., 127.}) {
    const Tensor x(filled({1, 64, 20}, 127), {NORM_I8, NORM_CHANNEL_LAST_8, 1});
    const NormFusedConvolutionDesc desc{.sourceCount = 1};
    const Case test{
        "saturation",
        creator(normCreateFusedConvolution, desc),
        {{1, 32, 18}, Values(size_t{32} * 18, 64 * 3 * 127 * weight)},
        kExact,
        {{filled({32, 64, 3}, weight), {NORM_I8, NORM_LINEAR, 1}}, filled({1, 32}, 1), x}};
    for (const char *way : {"direct", "library"}) {
      setOption("cpu.convolution", way);
      check(test);
    }
  }
}

TEST_P(Int8Convolution, RandomShapes) {
  constexpr int kTrials = 24;
  int taken = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    FusedLayer layer = randomLayer();
    layer.activation = random.pick(std::array{NormActivation{}, kRelu, kQuarterLeaky});
    for (Source &source : layer.sources)
      if (source.activation)
        source.activation = random.oneIn(2) ? kRelu : kQuarterLeaky;
      else if (random.oneIn(2))
        source.format = codes(0, random.pick(kLayouts),
                              int32_t(layer.sources.size() == 1 ? random.integer(-128, 127) : 0))
                            .format;
    if (!layer.hasStatistics && random.oneIn(2))
      layer.output =
          random.oneIn(2) ? Format{NORM_F32} : Format{NORM_I8, random.pick(kLayouts), 0.02F, 3};
    layer.findsExtremes &= !layer.output;
    taken += checkExactly(layer);
  }
  EXPECT_GT(taken, kTrials / 2);
}

TEST_P(Int8Convolution, RefusesWhatItsRulesForbid) {
  const Case good = randomInt8Case(random, {.sources = {normalised(8, kRelu)},
                                            .outputChannels = 4,
                                            .taps = {3},
                                            .sizes = {9},
                                            .batch = 3});
  auto attempt = [&](size_t input, const Tensor &replacement) {
    Case test = good;
    test.inputs[input] = replacement;
    const Operands given(test);
    const NormOperands operands = given.described();
    NormOp *op = nullptr;
    return test.create(context(), &operands, &op);
  };
  EXPECT_TRUE(fails(attempt(0, {good.inputs[0], {NORM_I8, NORM_LINEAR, 2}}),
                    "the scale 1 and the zero point 0"));
  EXPECT_TRUE(fails(attempt(1, filled({2, 4}, 1)), "the filter's scale must be 3x4 f32"));
  EXPECT_TRUE(fails(attempt(2, {good.inputs[2], {NORM_I8}}), "a source"));
}

/// racecheck has time for these on every product loop.
class FusedTileInInt8 : public Int8Convolution {
  bool checksWarpLoop() const override { return true; }
};
NORM_TEST_ON(FusedTileInInt8, NORM_CUDA);

TEST_P(FusedTileInInt8, FromFloatsAndFromCodes) {
  checkAll({{.sources = {normalised(32, kRelu)},
             .outputChannels = 32,
             .taps = {3, 3, 3},
             .sizes = {3, 4, 5},
             .hasStatistics = true,
             .findsExtremes = true},
            {.sources = {codes(64, NORM_BLOCKED_32, 5)},
             .outputChannels = 32,
             .taps = {1, 3},
             .sizes = {3, 5},
             .output = Format{NORM_I8, NORM_BLOCKED_32}}});
}

using Int8Ranges = DeviceTest;
NORM_TEST_ON(Int8Ranges, NORM_CPU, NORM_CUDA);

TEST_P(Int8Ranges, ExtremesOfRandomTensors) {
  for (int trial = 0; trial < 40; ++trial) {
    Array x = random.channels(random.shape(trial % 8 == 0 ? 9000 : 300));
    if (trial % 3 == 0 && !x.values.empty())
      x.values[random.integer(0, std::ssize(x.values) - 1)] =
          random.pick(Values{NAN, INFINITY, -INFINITY});
    check(extremesCase({x, random.floatFormat()}));
  }
  for (const Shape &shape : {Shape{2, 1100, 7}, Shape{2, 3, 0}, Shape{0, 3, 4}})
    check(extremesCase(random.tensor(shape, {NORM_F16, NORM_CHANNEL_LAST})));
}

TEST_P(Int8Ranges, EachSampleJustFits) {
  // Four samples: the widest channel is in the first source, in the second, nowhere, and unknown.
  const Tensor ranges(Array{{3}, {2, 4, 1}}), steps(Array{{2}, {127, 254}});
  const Tensor first(Array{{4, 2, 2}, {0, 9, -80, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0, NAN, 0, 1}});
  const Tensor norm(repeated({4, 2, 3}, {1, 2, 0})),
      second(Array{{4, 1, 2}, {0, 1, -50, 3, 0, 0, 0, 1}});
  const NormFitInt8Desc desc{.sourceCount = 2, .hasCoefficients = {1, 0}, .slopes = {0.25F, 1}};
  Case test{"fit",
            creator(normCreateFitInt8, desc),
            {{4, 2}, {10.125, 20.25, 50, 100, 0, 0, NAN, NAN}},
            kElementwise,
            {ranges, steps, first, norm, second}};
  // (-80 - 1) * 2 / 4 is 10.125 ranges.
  const double a = 127 / 10.125, b = 127. / 50;
  test.tables = {
      {{4, 2, 3}, {1, a, 0, 1, a / 2, 0, 1, b, 0, 1, b / 2, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0}},
      {{4, 1, 3}, {0, a, 0, 0, b, 0, 0, 0, 0, 0, 0, 0}}};
  check(test);
}

} // namespace
} // namespace normtest
