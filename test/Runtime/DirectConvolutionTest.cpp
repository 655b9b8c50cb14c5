// The depthwise and pointwise convolutions that CUDA runs without cuDNN.
#include "Harness.h"

#include <cmath>

namespace normtest {
namespace {

class DirectConvolution : public ProductTest {
protected:
  /// With constant weights.
  Case randomCase(const NormConvolutionDesc &desc, const Shape &input, const Shape &filter,
                  const Format &format, bool hasBias = true) {
    std::vector inputs{random.tensor(input, format, -1, 1),
                       random.tensor(filter, {format.type}, -0.5, 0.5)};
    if (hasBias)
      inputs.push_back(random.tensor({filter[0]}, {random.pick(kFloatTypes)}));
    Case test = convolutionCase(desc, std::move(inputs), format);
    test.firstConstant = 1;
    return test;
  }

  /// Channel-last, and half the time a slice.
  Format randomFormat(NormType type) {
    Format format{type, NORM_CHANNEL_LAST};
    if (random.oneIn(2)) {
      format.channelsBefore = 8 * random.integer(0, 2);
      format.channelsAfter = 8;
    }
    return format;
  }

  /// Expects that CUDA launches one kernel, whose name starts so.
  void checkAlone(const Case &test, const std::string &prefix) {
    const Op op = create(test);
    check(test, op);
    const std::string names = normOpKernels(op.get());
    EXPECT_EQ(names.starts_with(prefix) && names.find('+') == std::string::npos, isCuda())
        << toString(test) << " by " << names;
  }

  std::vector<NormType> tensorCoreTypes() const {
    if (normDeviceArch(context()) == 75)
      return {NORM_F16};
    return {NORM_F16, NORM_BF16};
  }
};
NORM_TEST_ON(DirectConvolution, NORM_CPU, NORM_CUDA);

TEST_P(DirectConvolution, DepthwiseLayersOfMobileNet) {
  for (NormType type : kFloatTypes)
    for (int64_t taps : {3, 5, 7})
      for (int64_t stride : {1, 2}) {
        const NormWindow window{.strides = {stride, stride},
                                .padBefore = {taps / 2, taps / 2},
                                .padAfter = {taps / 2, taps / 2}};
        checkAlone(randomCase({.window = window, .groups = 24, .activation = {NORM_HARDSWISH}},
                              {2, 24, 7, 10}, {24, 1, taps, taps}, {type, NORM_CHANNEL_LAST_8}),
                   "depthwise_");
      }
  expectCudaKernels({"depthwise_3x3", "depthwise_5x5", "depthwise_any"});
}

TEST_P(DirectConvolution, AThreadTakesSeveralPixelsOfABigDepthwiseLayer) {
  for (int64_t taps : {3, 5})
    for (int64_t stride : {1, 2}) {
      const NormWindow window{
          .strides = {1, stride}, .padBefore = {1, taps / 2}, .padAfter = {2, 1}};
      checkAlone(randomCase({.window = window, .groups = 16, .activation = {NORM_RELU}},
                            {2, 16, 151, 149 * stride}, {16, 1, taps, taps},
                            randomFormat(kFloatTypes[(taps + stride) % 3])),
                 "depthwise_");
    }
  expectCudaKernels({"depthwise_3x3_shared", "depthwise_5x5_shared"});
}

TEST_P(DirectConvolution, RandomDepthwiseProblems) {
  for (int round = 0; round < 100; ++round) {
    const int64_t channels = 8 * random.integer(1, 4), spatialRank = random.integer(1, 3);
    NormConvolutionDesc desc{.groups = channels, .activation = random.activation()};
    Shape input{random.integer(1, 2), channels}, filter{channels, 1};
    for (int64_t axis = 0; axis < spatialRank; ++axis) {
      const int64_t taps = random.oneIn(2) ? 3 : random.integer(1, spatialRank == 3 ? 3 : 6);
      desc.window.strides[axis] = random.integer(1, 3);
      desc.window.dilations[axis] = random.integer(1, 2);
      desc.window.padBefore[axis] = random.integer(0, taps - 1);
      desc.window.padAfter[axis] = random.integer(0, taps - 1);
      filter.push_back(taps);
      input.push_back((taps - 1) * desc.window.dilations[axis] + random.integer(1, 4));
    }
    const NormType type = random.pick(kFloatTypes);
    const bool hasBias = random.oneIn(2);
    Case test = randomCase(desc, input, filter, randomFormat(type), hasBias);
    test.output = randomFormat(type);
    checkAlone(test, "depthwise_");
  }
}

TEST_P(DirectConvolution, DepthwiseVolumesAlsoTransposed) {
  for (int round = 0; round < 30; ++round) {
    NormConvolutionDesc desc{
        .transposed = round % 3 != 0, .groups = 16, .activation = random.activation()};
    Shape input{random.integer(1, 2), 16}, filter{16, 1};
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t taps = filter.emplace_back(round % 2 == 0 ? 5 : random.integer(1, 4));
      desc.window.strides[axis] = random.integer(1, 3);
      desc.window.padBefore[axis] = desc.window.padAfter[axis] = random.integer(0, (taps - 1) / 2);
      desc.outputPadding[axis] = desc.transposed * random.integer(0, desc.window.strides[axis] - 1);
      input.push_back(random.integer(1, 3) + (desc.transposed != 0 ? 0 : taps));
    }
    checkAlone(
        randomCase(desc, input, filter, randomFormat(random.pick(kFloatTypes)), random.oneIn(2)),
        "depthwise_");
  }
  expectCudaKernels({"depthwise_5x5", "depthwise_transposed"});
}

TEST_P(DirectConvolution, PointwiseWithEveryNumberOfWarps) {
  for (NormType type : tensorCoreTypes())
    for (int64_t inputs : {8, 24, 40, 72, 136, 328})
      checkAlone(randomCase({.activation = {NORM_RELU}}, {2, inputs, 5, 7}, {40, inputs, 1, 1},
                            {type, NORM_CHANNEL_LAST_8}),
                 "pointwise_");
  expectCudaKernels({"pointwise_1w", "pointwise_2w", "pointwise_4w", "pointwise_8w"});
}

TEST_P(DirectConvolution, OnePixelIsChannelLastInAnyLayout) {
  for (NormLayout layout : kLayouts)
    checkAlone(randomCase({}, {3, 96, 1, 1}, {32, 96, 1, 1}, {NORM_F16, layout}), "pointwise_");
}

TEST_P(DirectConvolution, RandomPointwiseProblems) {
  for (int round = 0; round < 60; ++round) {
    Shape input = random.shape(40), filter(input.size(), 1);
    filter[0] = 8 * random.integer(1, 9);
    filter[1] = input[1] = 8 * random.integer(1, 12);
    const NormConvolutionDesc desc{.activation = random.activation()};
    const NormType type = random.pick(tensorCoreTypes());
    const bool hasBias = random.oneIn(2);
    Case test = randomCase(desc, input, filter, randomFormat(type), hasBias);
    test.output = randomFormat(type);
    checkAlone(test, "pointwise_");
  }
}

TEST_P(DirectConvolution, AFusedCallWithNothingToFuse) {
  const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
  Case test = fusedConvolutionCase({.hasBias = 1, .activation = {NORM_RELU}, .sourceCount = 1},
                                   {random.tensor({64, 16, 1, 1}, {NORM_F16}), random.tensor({64}),
                                    random.tensor({1, 16, 12, 12}, format)},
                                   format);
  test.leadingConstants = 2;
  checkAlone(test, "pointwise_");
}

TEST_P(DirectConvolution, PointwiseAddsAResidual) {
  for (NormType type : tensorCoreTypes())
    for (int64_t inputs : {16, 136}) {
      const Format format{type, NORM_CHANNEL_LAST_8};
      Case test = fusedConvolutionCase(
          {.hasBias = 1,
           .activation = {NORM_HARDSWISH},
           .sourceCount = 1,
           .hasResidual = 1,
           .finalActivation = {inputs == 16 ? NORM_IDENTITY : NORM_RELU}},
          {random.tensor({40, inputs, 1, 1}, {type}), random.tensor({40}),
           random.tensor({2, 40, 5, 7}, format), random.tensor({2, inputs, 5, 7}, format)},
          randomFormat(type));
      test.leadingConstants = 2;
      checkAlone(test, "pointwise_");
    }
}

TEST_P(DirectConvolution, RunTimeWeightsAndAnotherInputLayout) {
  for (int64_t groups : {1, 16}) {
    const int64_t taps = groups == 1 ? 1 : 3;
    Case test = randomCase({.groups = groups}, {2, 16, 5, 6}, {16, 16 / groups, taps, taps},
                           {NORM_F16, NORM_BLOCKED_32});
    test.output.layout = NORM_CHANNEL_LAST;
    test.firstConstant = SIZE_MAX;
    check(test);
  }
  expectCudaKernels({"depthwise_", "pointwise_"});
}

TEST_P(DirectConvolution, ANaNReachesOnlyItsWindows) {
  const Format format{NORM_F16, NORM_CHANNEL_LAST};
  Array x = random.channels({2, 8, 5, 5});
  x.values.back() = NAN;
  for (const Shape &filter : {Shape{8, 8, 1, 1}, Shape{8, 1, 3, 3}})
    check(convolutionCase({.groups = 8 / filter[1], .activation = {NORM_RELU}},
                          {{x, format}, random.tensor(filter, {NORM_F16})}, format));
}

TEST_P(DirectConvolution, NearMissesGoToTheLibrary) {
  const Format format{NORM_F16, NORM_CHANNEL_LAST};
  auto checkLibrary = [&](const Case &test) {
    const Op op = create(test);
    check(test, op);
    EXPECT_NE(std::string(normOpKernels(op.get())).find(isCuda() ? "cudnn" : "direct"),
              std::string::npos)
        << toString(test);
  };
  checkLibrary(randomCase({.window = {.strides = {2}}}, {1, 8, 9}, {8, 8, 1}, format));
  checkLibrary(randomCase({.groups = 8}, {1, 8, 9}, {16, 1, 3}, format));
  checkLibrary(randomCase({}, {1, 12, 9}, {8, 12, 1}, format));
  setOption("cuda.convolution", "library");
  checkLibrary(randomCase({}, {1, 8, 9}, {8, 8, 1}, format));
}

} // namespace
} // namespace normtest
