// Tensors that are slices of wider ones. The harness checks that their neighbours stay as they are.
#include "FusedLayer.h"
#include "Harness.h"

namespace normtest {
namespace {

constexpr NormActivation kLeakyRelu{NORM_LEAKY_RELU, 0.01F};
constexpr NormWindow kSameSize{.padBefore = {1, 1, 1}, .padAfter = {1, 1, 1}};

enum Sides : uint8_t { kInputs = 1, kOutput = 2, kBoth = 3 };

std::vector<Format> channelLastFormats() {
  return {{NORM_F16, NORM_CHANNEL_LAST_8},
          {NORM_BF16, NORM_CHANNEL_LAST},
          {NORM_F32, NORM_CHANNEL_LAST}};
}

class Slices : public DeviceTest {
protected:
  /// Makes slices of the channel-last tensors, at the start, middle or end of wider ones.
  Case sliced(Case test, Sides sides) {
    auto slice = [&](Format &format) {
      if (format.layout != NORM_CHANNEL_LAST && format.layout != NORM_CHANNEL_LAST_8)
        return;
      const int64_t vector = NORM_ALIGNMENT / elementBytes(format.type);
      format.channelsBefore = vector * random.integer(0, 2);
      format.channelsAfter = vector * random.integer(format.channelsBefore == 0 ? 1 : 0, 3);
    };
    if (sides != kOutput)
      for (Tensor &input : test.inputs)
        slice(input.format);
    if (sides != kInputs)
      slice(test.output);
    return test;
  }

  void checkEachSide(const Case &test) {
    for (Sides sides : {kInputs, kOutput, kBoth})
      check(sliced(test, sides));
  }

  static bool copiesSlices(const Op &op) {
    return std::string(normOpKernels(op.get())).find("_slice") != std::string::npos;
  }

  /// Expects that on CUDA no slice is copied. False if the options leave no kernel for the case.
  bool checkDirect(const Case &dense, Sides sides) {
    const Case test = sliced(dense, sides);
    const Op op = tryCreate(test);
    if (!op)
      return false;
    EXPECT_EQ(copiesSlices(op), !isCuda()) << toString(test) << " by " << normOpKernels(op.get());
    check(test, op);
    return true;
  }

  Case randomNorm(const Shape &shape, const Format &format, const Format &output, bool hasResidual,
                  int64_t groups = 0) {
    std::vector<Tensor> inputs{
        {random.channels(shape), format}, random.tensor({shape[1]}), random.tensor({shape[1]})};
    if (hasResidual)
      inputs.push_back(random.tensor(shape, output));
    return normCase({.epsilon = 1e-5F, .groups = groups, .activation = kLeakyRelu},
                    std::move(inputs), output);
  }

  Case randomApply(const Shape &shape, const Format &format, bool hasResidual) {
    std::vector<Tensor> inputs{{random.channels(shape), format}, random.coefficients(shape)};
    if (hasResidual)
      inputs.push_back(random.tensor(shape, format));
    return applyCase({.activation = kLeakyRelu}, std::move(inputs), format);
  }

  std::vector<Case> samplingCases(const Format &format) {
    const Tensor x = random.tensor({2, 24, 5, 9, 14}, format);
    const Shape larger{2, 24, 7, 18, 45};
    return {
        resizeCase({.sampling = NORM_NEAREST_FLOOR}, x, larger, format),
        resizeCase({.sampling = NORM_INTERPOLATE_LINEAR}, x, larger, format),
        poolCase({.kind = NORM_POOL_MAX, .window = {.strides = {2, 2, 2}}, .taps = {2, 2, 2}}, x,
                 format),
        poolCase({.kind = NORM_POOL_AVERAGE, .window = kSameSize, .taps = {3, 3, 3}}, x, format)};
  }
};
NORM_TEST_ON(Slices, NORM_CPU, NORM_CUDA);

TEST_P(Slices, EveryOpTakesThem) {
  const Shape shape{2, 16, 7, 9};
  for (const Format &format : channelLastFormats()) {
    const Tensor x = random.tensor(shape, format), perChannel = random.tensor({16});
    checkEachSide(randomNorm(shape, format, format, true));
    checkEachSide(randomApply(shape, format, true));
    check(sliced(statisticsCase({.epsilon = 1e-5F}, {x, perChannel, perChannel}), kInputs));
    checkEachSide(l2NormalizeCase({.epsilon = 1e-5F}, {x, perChannel}));
    checkEachSide(
        roiPoolCase({.spatialScale = 1}, x, random.boxes({6, 5}, shape), 2, 3, format.layout));
    checkEachSide(elementwiseCase({.kind = NORM_MUL}, {x, random.tensor({2, 16, 1, 1}, format)},
                                  shape, format));
    checkEachSide(concatCase(1, {x, random.tensor({2, 8, 7, 9}, format)}, format));
    checkEachSide(
        padCase({.mode = NORM_PAD_REFLECT, .before = {0, 0, 1, 2}}, x, {2, 16, 9, 12}, format));
    for (const Format &other : {format, Format{}, Format{NORM_I8, NORM_CHANNEL_LAST}}) {
      checkEachSide(convertCase(x, other));
      checkEachSide(convertCase(random.tensor(shape, other), format));
    }
    checkEachSide(stridedCopyCase({.axes = {0, 1, 3, 2}}, x, {2, 16, 9, 7}, format));
    checkEachSide(reduceCase({.kind = NORM_REDUCE_MEAN, .axes = 12}, x, format));
    checkEachSide(softmaxCase(1, x, format));
    checkEachSide(resizeCase({}, x, {2, 16, 14, 18}, {NORM_F32, NORM_CHANNEL_LAST_8}));
    checkEachSide(poolCase({.taps = {2, 2}}, random.tensor(shape, {format.type}), format));
  }
}

TEST_P(Slices, ConstantEmptyAndOverwritten) {
  const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
  const Shape shape{2, 16, 37};
  Case sum = sliced(elementwiseCase({.kind = NORM_ADD},
                                    {random.tensor(shape, format), random.tensor(shape, format)},
                                    shape, format),
                    kBoth);
  sum.firstConstant = 1;
  check(sum);
  sum.overwrittenInput = 0;
  sum.output = sum.inputs[0].format;
  check(sum);
  checkEachSide(convertCase(random.tensor({0, 16, 5}, format), format));
}

TEST_P(Slices, ElementwiseOpsWriteThem) {
  const Shape shape{3, 48, 33, 35};
  std::vector<Format> formats = channelLastFormats();
  formats.push_back({NORM_I8, NORM_CHANNEL_LAST});
  for (const Format &format : formats) {
    const Tensor x = random.tensor(shape, format);
    EXPECT_TRUE(
        checkDirect(elementwiseCase({.activation = kLeakyRelu}, {x}, shape, format), kOutput));
    for (const Tensor &other : {x, random.tensor({1, 48, 1, 1}), random.tensor({3, 1, 33, 35})})
      EXPECT_TRUE(
          checkDirect(elementwiseCase({.kind = NORM_ADD}, {x, other}, shape, format), kOutput));
  }
}

TEST_P(Slices, ResizeAndPoolReadAndWriteThem) {
  for (const Format &format : channelLastFormats())
    for (const Case &test : samplingCases(format))
      for (Sides sides : {kInputs, kOutput, kBoth})
        EXPECT_TRUE(checkDirect(test, sides));
}

TEST_P(Slices, EveryNormKernelWritesThem) {
  const std::vector<std::string> kernels =
      isCuda() ? std::vector<std::string>{"", "rows", "block", "cluster", "grid", "split"}
               : std::vector<std::string>{""};
  for (const Format &format : channelLastFormats())
    for (const Shape &shape :
         {Shape{2, 8, 5}, Shape{3, 24, 37, 41}, Shape{1, 320, 4, 4, 4}, Shape{1, 32, 150, 131}})
      for (bool hasResidual : {false, true}) {
        const Case test = randomNorm(shape, format, format, hasResidual, hasResidual ? 2 : 0);
        for (const std::string &kernel : kernels) {
          setOption("cuda.instance_norm", kernel);
          EXPECT_TRUE(checkDirect(test, kOutput) || !(kernel.empty() || kernel == "split"));
        }
        setOption("cuda.instance_norm", "");
        EXPECT_TRUE(checkDirect(randomApply(shape, format, hasResidual), kOutput));
      }
  expectCudaKernels(
      {"instance_norm_block(", "instance_norm_grid(", "instance_norm_split", "norm_apply"});
  if (hasClusters())
    expectCudaKernels({"instance_norm_cluster("});
}

TEST_P(Slices, NormsThatChangeTheType) {
  const Format half{NORM_F16, NORM_CHANNEL_LAST}, single{NORM_F32, NORM_CHANNEL_LAST},
      codes{NORM_I8, NORM_CHANNEL_LAST};
  for (auto [from, to] : {std::pair{half, single}, {single, half}, {codes, half}, {half, codes}})
    EXPECT_TRUE(checkDirect(randomNorm({2, 32, 19, 21}, from, to, false), kOutput));
  // A vector of the input holds parts of two pixels.
  check(sliced(randomNorm({2, 12, 19, 21}, half, single, false), kOutput));
}

class ConvolvedSlices : public Slices {
protected:
  void SetUp() override {
#ifndef NORM_WITH_ONEDNN
    if (!isCuda())
      GTEST_SKIP() << "the runtime was built without oneDNN";
#endif
    Slices::SetUp();
  }

  Case randomConvolution(const NormConvolutionDesc &desc, const Shape &input, const Shape &filter,
                         const Format &format, int64_t biases = 0) {
    std::vector inputs{random.tensor(input, format),
                       random.tensor(filter, {format.type}, -0.2, 0.2)};
    if (biases > 0)
      inputs.push_back(random.tensor({biases}));
    Case test = convolutionCase(desc, std::move(inputs), format);
    test.firstConstant = 1;
    return test;
  }
};
NORM_TEST_ON(ConvolvedSlices, NORM_CPU, NORM_CUDA);

// Timing decides whether cuDNN takes the strides, so no single case is sure to avoid a copy.
TEST_P(ConvolvedSlices, TheLibraryReadsAndWritesThem) {
  const NormWindow halving{.strides = {2, 2, 2}, .padBefore = {1, 1, 1}, .padAfter = {1, 1, 1}};
  const NormConvolutionDesc doubling{.transposed = 1, .window = {.strides = {2, 2, 2}}};
  int strided = 0;
  for (const Format &format : channelLastFormats())
    for (const Case &dense :
         {randomConvolution({.window = halving}, {2, 32, 6, 9, 10}, {24, 32, 3, 3, 3}, format),
          randomConvolution({.window = kSameSize}, {2, 16, 13, 15}, {32, 16, 3, 3}, format),
          randomConvolution(doubling, {2, 32, 3, 4, 5}, {32, 16, 2, 2, 2}, format)})
      for (Sides sides : {kInputs, kOutput}) {
        const Case test = sliced(dense, sides);
        const Op op = create(test);
        check(test, op);
        strided += copiesSlices(op) ? 0 : 1;
      }
  EXPECT_EQ(strided > 0, isCuda());
}

TEST_P(ConvolvedSlices, AMatmulTakesThem) {
  for (const Format &format : channelLastFormats())
    checkEachSide(matmulCase(
        {}, {random.tensor({2, 8, 16}, format), random.tensor({2, 16, 5}, format)}, format));
}

TEST_P(ConvolvedSlices, GroupsAndUnevenPadding) {
  const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
  const NormWindow uneven{.padBefore = {0}, .padAfter = {2}};
  for (const Case &test :
       {randomConvolution({.groups = 2}, {2, 16, 21}, {16, 8, 3}, format),
        randomConvolution({.window = uneven}, {2, 16, 21}, {8, 16, 3}, format),
        randomConvolution({.transposed = 1, .window = uneven}, {2, 16, 21}, {16, 8, 3}, format)})
    check(sliced(test, kBoth));
}

TEST_P(ConvolvedSlices, TheBiasPassWritesThem) {
  const NormConvolutionDesc doubling{.transposed = 1, .window = {.strides = {2, 2, 2}}};
  for (const Format &format : channelLastFormats()) {
    EXPECT_TRUE(checkDirect(
        randomConvolution(doubling, {2, 32, 3, 4, 5}, {32, 16, 2, 2, 2}, format, 16), kOutput));
    EXPECT_TRUE(checkDirect(randomConvolution({.window = kSameSize, .activation = kLeakyRelu},
                                              {2, 16, 13, 15}, {32, 16, 3, 3}, format),
                            kOutput));
  }
}

TEST_P(ConvolvedSlices, TheFusedKernelReadsAndWritesThem) {
  const FusedLayer::Source upsampled{
      .channels = 16, .activation = kLeakyRelu, .upsampling = {2, 2}};
  const std::vector<FusedLayer> layers{
      {.sources = {normalised(32), {16}},
       .outputChannels = 32,
       .taps = {3, 3, 3},
       .sizes = {4, 18, 21},
       .batch = 2,
       .hasStatistics = true},
      {.sources = {upsampled, {8}},
       .outputChannels = 24,
       .taps = {3, 3},
       .sizes = {20, 38},
       .batch = 2,
       .reflects = true},
      {.sources = {{32}},
       .outputChannels = 64,
       .taps = {3, 3},
       .sizes = {35, 37},
       .strides = {2, 2}},
      {.sources = {normalised(32)},
       .outputChannels = 8,
       .taps = {1, 1, 1},
       .sizes = {3, 9, 23},
       .batch = 2},
      {.sources = {normalised(32)},
       .outputChannels = 16,
       .taps = {2, 2, 2},
       .sizes = {3, 5, 18},
       .batch = 2,
       .strides = {2, 2, 2},
       .transposed = true,
       .hasBias = true},
      {.sources = {linear(3, NORM_F32)}, .outputChannels = 32, .taps = {3, 3}, .sizes = {19, 40}}};
  for (const FusedLayer &layer : layers) {
    const Case test = randomCase(random, layer, NORM_F16);
    setOption("cuda.convolution", "library");
    check(sliced(test, kBoth));
    if (!isCuda())
      continue;
    setOption("cuda.convolution", "fused");
    for (Sides sides : {kInputs, kOutput, kBoth})
      EXPECT_TRUE(checkDirect(test, sides)) << toString(test);
  }
}

TEST_P(ConvolvedSlices, TheFusedKernelCopiesThoseThatItCannotTake) {
  const Format single{NORM_F32, NORM_CHANNEL_LAST};
  const std::vector<FusedLayer> layers{
      {.sources = {{.channels = 4, .format = single}},
       .outputChannels = 16,
       .taps = {3, 3},
       .sizes = {19, 21}},
      {.sources = {normalised(16, {NORM_SILU}), {.channels = 8, .format = single}},
       .outputChannels = 16,
       .taps = {3, 3},
       .sizes = {19, 21},
       .output = single,
       .hasStatistics = true}};
  setOption("cuda.convolution", isCuda() ? "fused" : "");
  for (const FusedLayer &layer : layers)
    check(sliced(randomCase(random, layer, NORM_F16), kBoth));
}

} // namespace
} // namespace normtest
