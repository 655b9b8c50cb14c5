#include "Harness.h"
#include "Reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace normtest {
namespace {

constexpr float kEpsilon = 1e-5F;
constexpr NormActivation kLeaky{NORM_LEAKY_RELU, 0.01F};

Values normalisedOneToFour() { return {-1.3416354, -0.4472118, 0.4472118, 1.3416354}; }

/// With scale 1, and the same bias for each channel.
Case plainNorm(const Array &x, const Format &format = {}, double bias = 0,
               float epsilon = kEpsilon) {
  const Shape channels{x.shape[1]};
  return normCase({.epsilon = epsilon}, {{x, format}, filled(channels, 1), filled(channels, bias)},
                  format);
}

Case exactly(Case test, const Values &pattern) {
  test.tolerance = kExact;
  return expecting(std::move(test), pattern);
}

struct NormOptions {
  int64_t groups = 0;
  NormActivation activation{};
  /// If set, there is a residual.
  std::optional<NormActivation> finalActivation;
  std::optional<Format> output;
  NormType scaleType = NORM_F32, biasType = NORM_F32;
  double meanBias = 0;
};

class InstanceNorm : public DeviceTest {
protected:
  Case makeCase(Array x, const Format &format, const NormOptions &options = {}) {
    const Shape shape = x.shape;
    const Format output = options.output.value_or(format);
    std::vector<Tensor> inputs;
    inputs.emplace_back(std::move(x), format);
    inputs.push_back(random.tensor({shape[1]}, {options.scaleType}, -2, 2));
    inputs.push_back(
        random.tensor({shape[1]}, {options.biasType}, options.meanBias - 1, options.meanBias + 1));
    if (options.finalActivation)
      inputs.push_back(random.tensor(shape, output));
    return normCase({.epsilon = kEpsilon,
                     .groups = options.groups,
                     .activation = options.activation,
                     .finalActivation = options.finalActivation.value_or(NormActivation{}),
                     .activationBeta = 0.9F,
                     .finalActivationBeta = 0.6F},
                    std::move(inputs), output);
  }

  Case randomCase(const Shape &shape, const Format &format, const NormOptions &options = {}) {
    return makeCase(random.channels(shape), format, options);
  }

  /// `request` is a kernel, perhaps followed by its width, threads and team, where 0 is any.
  Op tryForce(const Case &test, const std::string &request, const std::string &arch = "") {
    setOption("cuda.instance_norm", request);
    setOption("cuda.arch", arch);
    Op op = tryCreate(test);
    setOption("cuda.instance_norm", "");
    setOption("cuda.arch", "");
    return op;
  }

  /// Returns whether that kernel can run the case.
  bool checkForced(const Case &test, const std::string &request, const std::string &arch = "") {
    Op op = tryForce(test, request, arch);
    if (!op)
      return false;
    std::string kernels = normOpKernels(op.get());
    EXPECT_TRUE(kernels.starts_with("instance_norm_" + request.substr(0, request.find(','))))
        << toString(test) << " by " << kernels << ", not " << request;
    check(test, op);
    return true;
  }

  void checkEveryKernel(const Case &test) {
    check(test);
    if (!isCuda())
      return;
    for (const char *kernel : {"rows", "block", "cluster", "grid"})
      checkForced(test, kernel);
    EXPECT_TRUE(checkForced(test, "split")) << toString(test);
    EXPECT_TRUE(checkForced(test, "", "75")) << toString(test);
  }

  void expectResidentKernels() const {
    expectCudaKernels({"instance_norm_block(", "instance_norm_grid("});
    if (hasClusters())
      expectCudaKernels({"instance_norm_cluster("});
  }
};
NORM_TEST_ON(InstanceNorm, NORM_CPU, NORM_CUDA);

class InstanceNormKernels : public InstanceNorm {};
NORM_TEST_ON(InstanceNormKernels, NORM_CUDA);

/// Each type in each layout.
std::vector<Format> formats(const auto &types) {
  std::vector<Format> all;
  for (NormType type : types)
    for (NormLayout layout : kLayouts)
      all.push_back({type, layout});
  return all;
}

// ---- Shapes, types and fusions ------------------------------------------------------------------

TEST_P(InstanceNorm, EveryTypeLayoutAndChannelCount) {
  const std::vector<Shape> shapes{{3, 1, 131},    {2, 3, 5, 7},     {2, 20, 4, 4, 4},
                                  {2, 33, 3, 11}, {1, 64, 2, 9, 8}, {2, 320, 4, 4, 4}};
  for (const Format &format : formats(kNumericTypes))
    for (const Shape &shape : shapes)
      checkEveryKernel(randomCase(shape, format));
  expectResidentKernels();
  expectCudaKernels({"instance_norm_rows_x8", "instance_norm_rows_x4", "instance_norm_rows_x1",
                     "instance_norm_split_x8", "instance_norm_split_x4"});
}

TEST_P(InstanceNorm, PlanesFromOnePixelToThousands) {
  for (NormType type : {NORM_F32, NORM_F16})
    for (NormLayout layout : kLayouts)
      for (int64_t plane : {1, 2, 3, 8, 257, 4099})
        checkEveryKernel(randomCase({2, 3, plane}, {type, layout}));
}

TEST_P(InstanceNorm, ManyOddChannelsLast) {
  for (NormType type : kNumericTypes)
    for (int64_t channels : {255, 257, 1031})
      checkEveryKernel(randomCase({2, channels, 19}, {type, NORM_CHANNEL_LAST}));
  checkEveryKernel(randomCase({2, 4099, 5}, {NORM_F16, NORM_CHANNEL_LAST_8}));
  expectCudaKernels({"instance_norm_split_x1"});
}

TEST_P(InstanceNorm, MoreGroupsThanAGridDimensionHolds) {
  checkEveryKernel(randomCase({1100, 64, 3}, {NORM_F16}));
}

TEST_P(InstanceNorm, EveryPairOfTypes) {
  for (NormType from : kNumericTypes)
    for (NormType to : kNumericTypes)
      for (NormLayout layout : {NORM_LINEAR, NORM_CHANNEL_LAST, NORM_BLOCKED_32})
        checkEveryKernel(randomCase({2, 20, 6, 12}, {from, layout, 0.04F, -7},
                                    {.activation = kLeaky, .output = {{to, layout, 0.025F, 11}}}));
}

TEST_P(InstanceNorm, Int8SaturatesToItsOwnRange) {
  for (NormLayout layout : kLayouts)
    for (int32_t lowest : {-128, -127, -20})
      checkEveryKernel(randomCase({1, 5, 200}, {NORM_I8, layout},
                                  {.output = {{NORM_I8, layout, 0.004F, 5, lowest, -lowest - 1}}}));
}

TEST_P(InstanceNorm, Int8EpsilonIsInRealUnits) {
  const Tensor x = random.tensor({1, 4, 64}, {.type = NORM_I8, .scale = 1e-4F}, -0.004, 0.004);
  checkEveryKernel(
      normCase({.epsilon = kEpsilon}, {x, filled({4}, 1), filled({4}, 0)}, {NORM_F16}));
}

TEST_P(InstanceNorm, Groups) {
  const std::vector<std::pair<Shape, int64_t>> rows{{{2, 64, 8, 8}, 32},
                                                    {{2, 64, 37}, 1},
                                                    {{2, 33, 5, 5}, 3},
                                                    {{1, 320, 4, 4}, 32},
                                                    {{3, 6, 1}, 2}};
  for (const Format &format : formats(std::array{NORM_F32, NORM_F16, NORM_I8}))
    for (const auto &[shape, groups] : rows)
      checkEveryKernel(randomCase(shape, format, {.groups = groups}));
  expectResidentKernels();
}

TEST_P(InstanceNorm, EveryActivationFusesIntoEveryKernel) {
  for (int32_t kind : kActivations) {
    // A root's operand is kept away from zero.
    const NormOptions options{.activation = {kind, 0.2F}, .meanBias = kind == NORM_SQRT ? 12. : 0};
    for (NormType type : kNumericTypes) {
      const Case linear = randomCase({2, 13, 9, 11}, {type}, options);
      const Case last = randomCase({2, 13, 9, 11}, {type, NORM_CHANNEL_LAST_8}, options);
      check(linear);
      check(last);
      if (!isCuda())
        continue;
      EXPECT_TRUE(checkForced(linear, "rows")) << toString(linear);
      for (const std::string kernel : {"block", "cluster", "grid", "split"})
        EXPECT_TRUE(checkForced(last, kernel) || (kernel == "cluster" && !hasClusters()))
            << toString(last) << " by " << kernel;
    }
  }
}

TEST_P(InstanceNorm, ResidualAndFinalActivation) {
  for (const Format &format : formats(kNumericTypes))
    checkEveryKernel(
        randomCase({2, 21, 301}, format, {.activation = kLeaky, .finalActivation = {{NORM_RELU}}}));
  expectResidentKernels();
  int32_t before = NORM_TANH;
  for (int32_t kind : kActivations)
    if (isGentle(kind))
      checkEveryKernel(randomCase({2, 5, 40}, {NORM_F32, NORM_BLOCKED_4},
                                  {.activation = {std::exchange(before, kind), 0.3F},
                                   .finalActivation = {{kind, 0.2F}},
                                   .output = {{NORM_F16, NORM_BLOCKED_4}}}));
}

TEST_P(InstanceNorm, ReluTurnsAResidualOfMinusInfinityIntoZero) {
  const Shape shape{2, 8, 9, 11};
  for (NormActivation last : {NormActivation{NORM_RELU}, kLeaky, NormActivation{}}) {
    const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
    Array residual = random.tensor(shape, format);
    residual.values[17] = -INFINITY, residual.values[400] = NAN;
    checkEveryKernel(normCase(
        {.epsilon = kEpsilon, .finalActivation = last},
        {{random.channels(shape), format}, filled({8}, 1), filled({8}, 0), {residual, format}},
        format));
  }
}

TEST_P(InstanceNorm, TheSumWithAResidualBroadcasts) {
  for (int round = 0; round < 40; ++round) {
    const Shape whole = random.shape(60);
    std::array<Shape, 2> shapes{whole, whole};
    for (size_t axis = 0; axis < whole.size(); ++axis)
      if (random.oneIn(2))
        shapes[random.integer(0, 1)][axis] = 1;
    const Format format = random.floatFormat();
    const NormActivation first = random.activation(), last = random.activation();
    Case test = randomCase(shapes[0], format, {.activation = first});
    const Array normalized{shapes[0], test.expected.values};
    const double magnitude = std::ranges::max(test.expected.magnitudes) + 3.5;
    test.inputs.push_back(random.tensor(shapes[1], format));
    test.expected = reference::elementwise({.kind = NORM_ADD, .activation = last}, normalized,
                                           test.inputs.back(), whole);
    test.expected.magnitudes.assign(test.expected.values.size(), magnitude);
    test.create = creator(
        normCreateInstanceNorm,
        NormInstanceNormDesc{.epsilon = kEpsilon, .activation = first, .finalActivation = last});
    check(test);
  }
}

TEST_P(InstanceNorm, InPlace) {
  for (const Format &format : formats(std::array{NORM_F32, NORM_F16, NORM_I8})) {
    Case overInput = randomCase({2, 21, 1201}, format, {.groups = random.pick(Shape{0, 7})});
    overInput.overwrittenInput = 0;
    checkEveryKernel(overInput);
    Case overResidual = randomCase({2, 21, 301}, format, {.finalActivation = kLeaky});
    overResidual.overwrittenInput = 3;
    checkEveryKernel(overResidual);
  }
}

TEST_P(InstanceNorm, ScaleAndBiasOfAnyFloatTypeConstantOrNot) {
  for (NormType scale : kFloatTypes)
    for (NormType bias : kFloatTypes) {
      Case test = randomCase({2, 11, 40}, {NORM_F16}, {.scaleType = scale, .biasType = bias});
      checkEveryKernel(test);
      Bytes fromRunTime = checkedOutput(test);
      test.firstConstant = 1;
      EXPECT_TRUE(checkedOutput(test) == fromRunTime) << toString(test);
    }
}

TEST_P(InstanceNorm, EmptyTensorsLaunchNothing) {
  for (NormLayout layout : kLayouts)
    for (const Shape &shape : {Shape{0, 3, 4}, Shape{2, 0, 4}, Shape{2, 3, 4, 0}}) {
      Case test = randomCase(shape, {NORM_F16, layout});
      check(test);
      EXPECT_STREQ(normOpKernels(create(test).get()), "");
    }
}

TEST_P(InstanceNorm, RandomProblems) {
  for (int round = 0; round < 150; ++round) {
    const Shape shape = random.shape(1000);
    const Format format = random.numericFormat();
    NormOptions options{.activation = random.activation(), .scaleType = random.pick(kFloatTypes)};
    if (int64_t groups = random.integer(1, 8); shape[1] % groups == 0)
      options.groups = groups;
    if (random.oneIn(3))
      options.finalActivation = random.activation();
    if (random.oneIn(4)) {
      options.output = random.numericFormat();
      options.output->layout = format.layout;
    }
    checkEveryKernel(randomCase(shape, format, options));
  }
  expectCudaKernels({"instance_norm_rows"});
  expectResidentKernels();
}

// ---- Numerics -----------------------------------------------------------------------------------

TEST_P(InstanceNorm, AnOutlierAsFirstElementCostsNoAccuracy) {
  for (NormLayout layout : kLayouts) {
    Array x = random.channels({1, 3, 64, 64});
    for (int64_t channel = 0; channel < 3; ++channel)
      x.values[channel * 64 * 64] = 1000;
    checkEveryKernel(makeCase(x, {NORM_F32, layout}));
  }
}

TEST_P(InstanceNorm, AHighMeanCostsNoAccuracy) {
  for (NormLayout layout : kLayouts) {
    checkEveryKernel(makeCase(random.tensor({2, 6, 3001}, {}, 9999, 10001), {NORM_F32, layout}));
    checkEveryKernel(
        makeCase(random.tensor({2, 6, 500}, {}, 996, 1004), {NORM_F16, layout}, {.groups = 2}));
  }
}

TEST_P(InstanceNorm, TinyVarianceSurvivesAMeanOfAHundred) {
  Array x = repeated({1, 1, 4096}, {100 - 0x1p-7, 100 + 0x1p-7});
  checkEveryKernel(expecting(plainNorm(x), {-0.9269437, 0.9269437}));
}

TEST_P(InstanceNorm, AConstantChannelGivesExactlyTheBias) {
  for (double value : {100.0, 12345.678, 1e10})
    checkEveryKernel(exactly(plainNorm(filled({1, 1, 3, 3}, value), {}, 0.25), {0.25}));
}

TEST_P(InstanceNorm, AConstantChannelGivesTheBiasWithEpsilonZero) {
  for (Format format : formats(kNumericTypes)) {
    format.scale = 1.F / 32;
    checkEveryKernel(exactly(plainNorm(filled({2, 5, 333}, 3.3), format, 0.25, 0), {0.25}));
  }
}

TEST_P(InstanceNorm, ASinglePixelGivesTheBias) {
  for (NormLayout layout : kLayouts)
    for (int64_t batch : {1, 2}) {
      const Format format{NORM_F32, layout};
      Case test = normCase(
          {.epsilon = kEpsilon},
          {random.tensor({batch, 3, 1, 1}, format), filled({3}, 1), Array{{3}, {1, 2, 3}}}, format);
      checkEveryKernel(exactly(test, {1, 2, 3}));
    }
}

TEST_P(InstanceNorm, HalfZerosStayZeroWhenEpsilonIsBelowHalfRange) {
  checkEveryKernel(exactly(plainNorm(filled({1, 2, 1, 1}, 0), {NORM_F16}, 0, 1e-12F), {0}));
}

TEST_P(InstanceNorm, ANaNStaysInItsGroup) {
  for (const Format &format : formats(std::array{NORM_F32, NORM_F16}))
    for (int64_t groups : {0, 3}) {
      Array x = random.channels({2, 9, 37});
      x.values[5 * 37 + 36] = x.values.back() = NAN;
      checkEveryKernel(makeCase(x, format, {.groups = groups, .activation = {NORM_RELU}}));
    }
}

TEST_P(InstanceNorm, RankThreeIsAccepted) {
  checkEveryKernel(expecting(plainNorm({{1, 1, 4}, {1, 2, 3, 4}}), normalisedOneToFour()));
}

TEST_P(InstanceNorm, EveryHalfRowHasItsOwnStatistics) {
  const Values k = normalisedOneToFour();
  checkEveryKernel(expecting(plainNorm({{2, 1, 4}, {1, 2, 3, 4, 4, 3, 2, 1}}, {NORM_F16}),
                             {k[0], k[1], k[2], k[3], k[3], k[2], k[1], k[0]}));
}

TEST_P(InstanceNorm, HalfVarianceDoesNotOverflow) {
  Array checkerboard{{1, 1, 4, 4, 4}};
  Values signs;
  for (int index = 0; index < 64; ++index) {
    signs.push_back((index + index / 4 + index / 16) % 2 == 0 ? 1 : -1);
    checkerboard.values.push_back(512 * signs.back());
  }
  for (NormLayout layout : kLayouts)
    checkEveryKernel(exactly(plainNorm(checkerboard, {NORM_F16, layout}), signs));
}

TEST_P(InstanceNorm, EachSampleMatchesItsOwnRun) {
  Array batch{{64, 2, 4}};
  Values alone;
  for (int sample = 0; sample < 64; ++sample) {
    Array x{{1, 2, 4}};
    for (int channel = 0; channel < 2; ++channel)
      for (int pixel = 1; pixel <= 4; ++pixel)
        x.values.push_back((sample + 1) * pixel + channel);
    Array y = unpack(checkedOutput(plainNorm(x)), x.shape, {});
    batch.values.insert(batch.values.end(), x.values.begin(), x.values.end());
    alone.insert(alone.end(), y.values.begin(), y.values.end());
  }
  checkEveryKernel(expecting(plainNorm(batch), alone));
}

TEST_P(InstanceNorm, OneContextServesSeveralWidths) {
  for (int64_t width : {256, 500, 650})
    for (const Format &format : {Format{NORM_F32}, Format{NORM_I8, NORM_BLOCKED_32}})
      checkEveryKernel(randomCase({1, 32, 1, 4, width}, format));
}

TEST_P(InstanceNorm, OneTallColumn) {
  checkEveryKernel(
      expecting(plainNorm(repeated({1, 1, 82944, 1}, {-1, 1})), {-0.999995, 0.999995}));
}

TEST_P(InstanceNorm, ChannelLastNeedsNoConversionAndIgnoresItsPadding) {
  Case test = randomCase({2, 12, 5, 7}, {NORM_F16, NORM_CHANNEL_LAST_8});
  checkEveryKernel(test);
  Op op = create(test);
  EXPECT_EQ(std::strchr(normOpKernels(op.get()), '+'), nullptr) << normOpKernels(op.get());
}

TEST_P(InstanceNorm, PlansForMoreThanFourBillionElements) {
  const NormTensor x = describe({1, 32, 512, 512, 512}, {NORM_F16});
  size_t bytes = 0;
  requireOk(normTensorBytes(&x, &bytes));
  EXPECT_EQ(bytes, 8589934592U);

  const std::array inputs{x, describe({32}), describe({32})};
  const NormOperands operands{sizeof operands, 3, inputs.data(), 1, &x};
  NormOp *op = nullptr;
  requireOk(creator(normCreateInstanceNorm, {.epsilon = kEpsilon})(context(), &operands, &op));
  EXPECT_LT(normOpWorkspace(op), bytes / 100);
  normDestroyOp(op);
}

// ---- Tensors that do not fit on the chip --------------------------------------------------------

TEST_P(InstanceNorm, LargeHalfPlanesStayWithinAnUlp) {
  Values sixteenths;
  for (int step = 0; step < 16; ++step)
    sixteenths.push_back(step / 16.0);
  checkEveryKernel(plainNorm(repeated({1, 32, 256, 256}, sixteenths), {NORM_F16}));
}

TEST_P(InstanceNorm, LargeChannelLastVolume) {
  checkEveryKernel(
      randomCase({2, 32, 48, 56, 61}, {NORM_F16, NORM_CHANNEL_LAST_8}, {.activation = kLeaky}));
  expectResidentKernels();
}

TEST_P(InstanceNorm, LargeInt8Volume) {
  checkEveryKernel(
      randomCase({1, 40, 48, 64, 65}, {NORM_I8, NORM_BLOCKED_32}, {.activation = {NORM_RELU}}));
}

TEST_P(InstanceNorm, LargeOddChannelsInPlaceWithAResidual) {
  Case test =
      randomCase({1, 33, 450, 451}, {NORM_F32, NORM_CHANNEL_LAST}, {.finalActivation = kLeaky});
  test.overwrittenInput = 0;
  checkEveryKernel(test);
}

TEST_P(InstanceNorm, LargeLinearTensorInSeveralRounds) {
  Case test = randomCase({3, 50, 80021}, {NORM_F32}, {.activation = {NORM_HARDSWISH}});
  checkEveryKernel(test);
  // There are more planes than pairs of blocks, and each overflows a pair by several batches.
  EXPECT_TRUE(!isCuda() || checkForced(test, "grid,0,128,2", "75"));
}

TEST_P(InstanceNormKernels, LargeTensorOfMoreThanTwoBillionElements) {
  constexpr int64_t kChunks = 410;
  const NormTensor x = describe({1, 8, 4100, 256, 256}, {NORM_F16, NORM_CHANNEL_LAST_8});
  size_t bytes = 0;
  requireOk(normTensorBytes(&x, &bytes));
  void *probe = nullptr;
  if (normAllocate(context(), 2 * bytes, &probe) == NORM_OUT_OF_MEMORY)
    GTEST_SKIP() << normLastError();
  normFree(context(), probe);

  const Buffer input(context(), bytes), output(context(), bytes);
  const size_t chunkBytes = bytes / kChunks;
  const Shape chunkShape{int64_t(chunkBytes / 2)};
  const Bytes ones = Tensor(filled(chunkShape, 1), {NORM_F16}).bytes;
  const Bytes minusOnes = Tensor(filled(chunkShape, -1), {NORM_F16}).bytes;
  auto chunkOf = [&](int64_t chunk, double sign) -> const Bytes & {
    return (chunk < kChunks / 2) == (sign > 0) ? ones : minusOnes;
  };
  for (int64_t chunk = 0; chunk < kChunks; ++chunk)
    requireOk(normCopyToDevice(context(), input.data() + chunk * chunkBytes,
                               chunkOf(chunk, 1).data(), chunkBytes));

  // The second kernel must flip every sign that the first wrote, which spares poisoning the output.
  for (auto [kernel, sign] : {std::pair("grid", 1.0), std::pair("split", -1.0)}) {
    const Tensor scale(filled({8}, sign)), bias(filled({8}, 0));
    const std::array inputs{x, describe({8}), describe({8})};
    const std::array<const void *, 3> constants{nullptr, scale.bytes.data(), bias.bytes.data()};
    const NormOperands operands{sizeof operands, 3, inputs.data(), 1, &x, constants.data()};
    setOption("cuda.instance_norm", kernel);
    NormOp *created = nullptr;
    requireOk(
        creator(normCreateInstanceNorm, {.epsilon = kEpsilon})(context(), &operands, &created));
    const Op op(created, normDestroyOp);

    const Buffer workspace(context(), normOpWorkspace(created));
    workspace.fill(kNaNByte);
    const std::array<const void *, 3> from{input.data()};
    void *to = output.data();
    const NormBuffers buffers{sizeof buffers,  3, from.data(), 1, &to, workspace.data(),
                              workspace.size()};
    requireOk(normOpRun(created, &buffers));
    Bytes actual(chunkBytes);
    for (int64_t chunk = 0; chunk < kChunks; ++chunk) {
      requireOk(
          normCopyToHost(context(), actual.data(), output.data() + chunk * chunkBytes, chunkBytes));
      ASSERT_TRUE(actual == chunkOf(chunk, sign)) << normOpKernels(created) << ", chunk " << chunk;
    }
  }
}

// ---- The limits of each CUDA kernel -------------------------------------------------------------

TEST_P(InstanceNormKernels, RowsEndWhereABlocksRegistersDo) {
  struct Limit {
    NormType type;
    int64_t longest, step;
  };
  for (Limit limit :
       {Limit{NORM_F32, 16384, 4}, Limit{NORM_F16, 32768, 8}, Limit{NORM_I8, 8191, 2}}) {
    EXPECT_TRUE(checkForced(randomCase({1, 3, limit.longest}, {limit.type}), "rows"));
    EXPECT_FALSE(checkForced(randomCase({1, 3, limit.longest + limit.step}, {limit.type}), "rows"));
  }
}

// A warp with 64 KB of shared memory runs out of registers, and then of shared memory, so early
// that a sanitizer can watch it.
TEST_P(InstanceNormKernels, ResidentFillsSharedMemoryAndThenReadsAgain) {
  for (NormType type : kNumericTypes)
    for (int64_t kilobytes : {7, 9, 40, 75, 130})
      for (const auto &[layout, channels] :
           {std::pair(NORM_LINEAR, 1), std::pair(NORM_CHANNEL_LAST, 5),
            std::pair(NORM_CHANNEL_LAST_8, 8)}) {
        const Shape shape{2, channels, kilobytes * 1024 / channels / elementBytes(type) + 1};
        NormOptions options{.activation = kLeaky};
        if (type != NORM_I8 && random.oneIn(2))
          options.finalActivation = kLeaky;
        Case test = randomCase(shape, {type, layout}, options);
        if (random.oneIn(2))
          test.overwrittenInput = 0;
        EXPECT_TRUE(checkForced(test, "block,0,32", "75")) << toString(test);
      }
}

TEST_P(InstanceNormKernels, ResidentWithEveryBlockAndClusterSize) {
  for (NormLayout layout : {NORM_LINEAR, NORM_CHANNEL_LAST, NORM_BLOCKED_32}) {
    const Case test = randomCase({2, 20, 2003}, {NORM_F16, layout});
    for (int threads = 32; threads <= 512; threads *= 2) {
      const std::string shape = ",0," + std::to_string(threads);
      EXPECT_TRUE(checkForced(test, "block" + shape)) << shape;
      EXPECT_TRUE(threads < 128 || checkForced(test, "grid" + shape)) << shape;
      const std::string cluster = "cluster" + shape;
      for (const char *team : {",2", ",4", ",8"})
        EXPECT_EQ(checkForced(test, cluster + team), hasClusters()) << cluster << team;
    }
  }
}

TEST_P(InstanceNormKernels, AKernelThatCannotRunTheProblemIsRefused) {
  const Case test = randomCase({2, 8, 100}, {NORM_F16, NORM_CHANNEL_LAST});
  EXPECT_FALSE(tryForce(test, "rows"));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "rows", normLastError());
  EXPECT_FALSE(tryForce(test, "cluster", "75"));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "cluster", normLastError());
}

} // namespace
} // namespace normtest
