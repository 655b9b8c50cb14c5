// A bad call gives the right status, and a message that names the cause.
#include "Harness.h"

#include <cmath>
#include <cstddef>

namespace normtest {
namespace {

class Arguments : public DeviceTest {
protected:
  NormStatus attempt(const Creator &create, const std::vector<NormTensor> &inputs,
                     const NormTensor &output, const std::optional<NormTensor> &second = {}) const {
    const std::array outputs{output, second.value_or(output)};
    const NormOperands operands{sizeof operands, uint32_t(inputs.size()), inputs.data(),
                                second ? 2U : 1U, outputs.data()};
    NormOp *op = nullptr;
    NormStatus status = create(context(), &operands, &op);
    EXPECT_EQ(op != nullptr, status == NORM_OK);
    normDestroyOp(op);
    return status;
  }

  /// Padding the channels of a blocked tensor is staged in the workspace.
  Case caseWithWorkspace() {
    const Format format{NORM_F32, NORM_BLOCKED_4};
    return padCase({.before = {0, 1}}, random.tensor({2, 5, 7}, format), {2, 7, 7}, format);
  }

  const NormTensor x = describe({2, 4, 6}), perChannel = describe({4}),
                   coefficients = describe({2, 4, 3});
};
NORM_TEST_ON(Arguments, NORM_CPU, NORM_CUDA);

TEST_P(Arguments, NegativeOrNaNEpsilon) {
  for (float epsilon : {-0.5F, NAN})
    EXPECT_TRUE(fails(attempt(creator(normCreateInstanceNorm, {.epsilon = epsilon}),
                              {x, perChannel, perChannel}, x),
                      "epsilon"));
}

TEST_P(Arguments, InstanceNorm) {
  auto norm = [&](const NormInstanceNormDesc &desc, const std::vector<NormTensor> &inputs,
                  const NormTensor &y) {
    return attempt(creator(normCreateInstanceNorm, desc), inputs, y);
  };
  const std::vector inputs{x, perChannel, perChannel};
  const NormTensor flat = describe({2, 4});
  EXPECT_TRUE(fails(norm({}, {x, perChannel}, x), "3 inputs"));
  EXPECT_TRUE(fails(norm({}, {flat, perChannel, perChannel}, flat), "rank 3 to 5"));
  EXPECT_TRUE(fails(norm({}, {x, describe({3}), perChannel}, x), "scale"));
  EXPECT_TRUE(fails(norm({}, {x, perChannel, describe({4}, {NORM_I8})}, x), "bias"));
  EXPECT_TRUE(fails(norm({}, inputs, describe({2, 4, 5})), "output"));
  EXPECT_TRUE(
      fails(norm({}, inputs, describe({2, 4, 6}, {NORM_F32, NORM_CHANNEL_LAST})), "layout"));
  EXPECT_TRUE(
      fails(norm({}, {x, perChannel, perChannel, describe({2, 4, 6}, {NORM_F16})}, x), "residual"));
  EXPECT_TRUE(fails(norm({.groups = 3}, inputs, x), "groups"));
  EXPECT_TRUE(fails(norm({.activation = {99}}, inputs, x), "activation"));
  EXPECT_TRUE(fails(norm({.finalActivation = {NORM_RELU}}, inputs, x), "residual"));
}

TEST_P(Arguments, Statistics) {
  auto measure = [&](const NormStatisticsDesc &desc, const std::vector<NormTensor> &inputs,
                     const NormTensor &output) {
    return attempt(creator(normCreateStatistics, desc), inputs, output);
  };
  const std::vector inputs{x, perChannel, perChannel};
  EXPECT_TRUE(fails(measure({}, {x, perChannel}, coefficients), "3 inputs"));
  EXPECT_TRUE(fails(
      measure({}, {describe({2, 4, 6}, {NORM_I8}), perChannel, perChannel}, coefficients), "int8"));
  EXPECT_TRUE(
      fails(measure({}, {describe({2, 4}), perChannel, perChannel}, coefficients), "rank 3"));
  EXPECT_TRUE(fails(measure({}, {x, describe({3}), perChannel}, coefficients), "scale"));
  EXPECT_TRUE(fails(measure({.epsilon = -1}, inputs, coefficients), "epsilon"));
  EXPECT_TRUE(fails(measure({.groups = 3}, inputs, coefficients), "groups"));
  for (const NormTensor &bad : {x, describe({1, 4, 3}), describe({2, 4, 3}, {NORM_F16}),
                                describe({2, 4, 3}, {NORM_F32, NORM_CHANNEL_LAST})})
    EXPECT_TRUE(fails(measure({}, inputs, bad), "coefficients"));
}

TEST_P(Arguments, Apply) {
  auto apply = [&](const NormApplyDesc &desc, const std::vector<NormTensor> &inputs,
                   const NormTensor &y) {
    return attempt(creator(normCreateApply, desc), inputs, y);
  };
  EXPECT_TRUE(fails(apply({}, {x}, x), "2 inputs"));
  EXPECT_TRUE(fails(apply({}, {describe({2, 4, 6}, {NORM_I8}), coefficients}, x), "int8"));
  EXPECT_TRUE(fails(apply({}, {x, perChannel}, x), "coefficients"));
  EXPECT_TRUE(fails(apply({}, {x, coefficients}, describe({2, 4, 5})), "output"));
  EXPECT_TRUE(fails(apply({}, {x, coefficients, describe({2, 4, 5})}, x), "residual"));
  EXPECT_TRUE(fails(apply({.activation = {99}}, {x, coefficients}, x), "activation"));
  EXPECT_TRUE(fails(apply({.finalActivation = {NORM_RELU}}, {x, coefficients}, x), "residual"));
}

TEST_P(Arguments, FusedConvolution) {
  auto convolve = [&](NormFusedConvolutionDesc desc, const std::vector<NormTensor> &inputs,
                      const NormTensor &y, const std::optional<NormTensor> &second = {}) {
    desc.sourceCount = std::max(desc.sourceCount, 1U);
    return attempt(creator(normCreateFusedConvolution, desc), inputs, y, second);
  };
  const NormTensor filter = describe({4, 4, 1});
  const std::vector inputs{filter, x};
  EXPECT_TRUE(fails(attempt(creator(normCreateFusedConvolution, {}), inputs, x), "sources, not 0"));
  EXPECT_TRUE(fails(convolve({.sourceCount = 3}, inputs, x), "sources, not 3"));
  EXPECT_TRUE(fails(convolve({.hasBias = 1}, inputs, x), "3 inputs, not 2"));
  EXPECT_TRUE(fails(convolve({}, inputs, x, coefficients), "4 inputs, not 2"));
  EXPECT_TRUE(fails(convolve({.hasBias = 1}, {filter, describe({3}), x}, x), "bias"));
  EXPECT_TRUE(fails(convolve({.activation = {99}}, inputs, x), "activation"));
  EXPECT_TRUE(fails(convolve({}, {describe({4, 5, 1}), x}, x), "filter takes 5"));
  EXPECT_TRUE(fails(convolve({}, inputs, describe({2, 4, 5})), "output"));

  EXPECT_TRUE(fails(convolve({}, {filter, describe({2, 4, 6}, {NORM_I8})}, x), "int8"));
  EXPECT_TRUE(fails(convolve({}, {filter, perChannel}, x), "rank 3 to 5"));
  EXPECT_TRUE(
      fails(convolve({.sources = {{.hasCoefficients = 1}}}, {filter, x, x}, x), "coefficients"));
  EXPECT_TRUE(
      fails(convolve({.sources = {{.activation = {NORM_RELU}}}}, inputs, x), "coefficients"));
  for (int32_t factor : {-1, INT32_MAX})
    EXPECT_TRUE(fails(convolve({.sources = {{.upsampling = {factor}}}}, inputs, x), "upsampling"));
  for (const NormTensor &other : {describe({1, 4, 6}), describe({2, 4, 3}), describe({2, 4, 6, 1})})
    EXPECT_TRUE(
        fails(convolve({.sourceCount = 2}, {describe({4, 8, 1}), x, other}, x), "differ only"));

  EXPECT_TRUE(fails(convolve({.finalActivation = {NORM_RELU}}, inputs, x), "needs a residual"));
  EXPECT_TRUE(fails(convolve({.hasResidual = 1}, {filter, describe({2, 4, 1}), x}, x), "residual"));
  EXPECT_TRUE(fails(convolve({.sourceHasResidual = 1}, inputs, x, x), "with coefficients"));
  const NormFusedConvolutionDesc summing{.sources = {{.hasCoefficients = 1}},
                                         .sourceHasResidual = 1};
  EXPECT_TRUE(fails(convolve(summing, {filter, x, x, coefficients}, x), "an output for the sum"));
  EXPECT_TRUE(
      fails(convolve(summing, {filter, x, x, coefficients}, x, describe({2, 4, 6}, {NORM_F16})),
            "the source's sum"));

  EXPECT_TRUE(fails(convolve({.padMode = NORM_PAD_EDGE}, inputs, x), "mode 2"));
  EXPECT_TRUE(
      fails(convolve({.transposed = 1, .padMode = NORM_PAD_REFLECT}, inputs, x), "transposed"));
  EXPECT_TRUE(fails(convolve({.window = {.padAfter = {6}}, .padMode = NORM_PAD_REFLECT}, inputs,
                             describe({2, 4, 12})),
                    "reflected by 6"));

  const std::vector withNorm{filter, x, perChannel, perChannel};
  EXPECT_TRUE(fails(convolve({}, withNorm, x, x), "coefficients"));
  EXPECT_TRUE(
      fails(convolve({}, {filter, x, describe({3}), perChannel}, x, coefficients), "scale"));
  EXPECT_TRUE(fails(convolve({.epsilon = NAN}, withNorm, x, coefficients), "epsilon"));
  EXPECT_TRUE(fails(convolve({.groups = 3}, withNorm, x, coefficients), "groups"));
}

TEST_P(Arguments, L2Normalize) {
  auto normalize = [&](const NormL2NormalizeDesc &desc, const std::vector<NormTensor> &inputs,
                       const NormTensor &y) {
    return attempt(creator(normCreateL2Normalize, desc), inputs, y);
  };
  const NormTensor codes = describe({2, 4, 6}, {NORM_I8});
  EXPECT_TRUE(fails(normalize({}, {x, perChannel, perChannel}, x), "2 inputs"));
  EXPECT_TRUE(fails(attempt(creator(normCreateL2Normalize, {}), {x}, x, x), "2 outputs"));
  EXPECT_TRUE(fails(normalize({}, {perChannel}, perChannel), "rank 2"));
  EXPECT_TRUE(fails(normalize({}, {codes}, codes), "int8"));
  for (const NormTensor &weight :
       {describe({3}), describe({0}), describe({4, 1}), describe({}), describe({4}, {NORM_I8})})
    EXPECT_TRUE(fails(normalize({}, {x, weight}, x), "weight"));
  for (const NormTensor &y : {describe({2, 4, 5}), describe({2, 4, 6}, {NORM_F16}),
                              describe({2, 4, 6}, {NORM_F32, NORM_CHANNEL_LAST})})
    EXPECT_TRUE(fails(normalize({}, {x}, y), "output"));
  for (float epsilon : {-0.5F, NAN, INFINITY})
    EXPECT_TRUE(fails(normalize({.epsilon = epsilon}, {x}, x), "epsilon"));
  EXPECT_TRUE(fails(normalize({.epsilonPlace = 99}, {x}, x), "99"));
}

TEST_P(Arguments, RoiPool) {
  const Creator pool = creator(normCreateRoiPool, {.spatialScale = 1});
  const Shape mapShape{2, 3, 8, 8}, shape{6, 3, 2, 2};
  const NormTensor map = describe(mapShape), boxes = describe({6, 5}), y = describe(shape);
  EXPECT_TRUE(fails(attempt(pool, {map}, y), "2 inputs"));
  EXPECT_TRUE(fails(attempt(pool, {x, boxes}, y), "rank 4"));
  EXPECT_TRUE(fails(attempt(pool, {describe(mapShape, {NORM_I32}), boxes}, y), "int32"));
  for (float scale : {0.F, -1.F, NAN, INFINITY})
    EXPECT_TRUE(fails(attempt(creator(normCreateRoiPool, {.spatialScale = scale}), {map, boxes}, y),
                      "spatial scale"));
  for (const NormTensor &bad :
       {describe({6, 4}), describe({3, 2, 4}), describe({2, 3, 5}), describe({6, 5}, {NORM_F16}),
        describe({2, 3, 4}, {NORM_F32, NORM_CHANNEL_LAST})})
    EXPECT_TRUE(fails(attempt(pool, {map, bad}, y), "boxes"));
  for (const NormTensor &bad :
       {describe({5, 3, 2, 2}), describe({6, 4, 2, 2}), describe({6, 3, 4}), describe({6, 3, 0, 2}),
        describe(shape, {NORM_F16}), describe(shape, {NORM_F32, NORM_BLOCKED_4})})
    EXPECT_TRUE(fails(attempt(pool, {map, boxes}, bad), "output"));
  EXPECT_TRUE(fails(attempt(pool, {describe(mapShape, {NORM_I8}), boxes},
                            describe(shape, {.type = NORM_I8, .scale = 1})),
                    "quantisation"));
  for (const NormTensor &bad :
       {y, describe({6, 3, 2, 1}, {NORM_I32}), describe(shape, {NORM_I32, NORM_CHANNEL_LAST})})
    EXPECT_TRUE(fails(attempt(pool, {map, boxes}, y, bad), "argmax"));
  EXPECT_TRUE(
      fails(attempt(pool, {describe({2, 3, 65536, 65536}), boxes}, y, describe(shape, {NORM_I32})),
            "pixels"));
}

TEST_P(Arguments, ElementwiseAndConvert) {
  const Creator add = creator(normCreateElementwise, {.kind = NORM_ADD});
  const Creator convert = creator(normCreateConvert, {});
  EXPECT_TRUE(fails(attempt(add, {x}, x), "2 inputs"));
  EXPECT_TRUE(fails(attempt(add, {x, describe({2, 2, 6})}, x), "2x2x6"));
  EXPECT_TRUE(fails(attempt(creator(normCreateElementwise, {.kind = 99}), {x, x}, x), "99"));
  auto map = [&](const NormElementwiseDesc &desc, const std::vector<NormTensor> &inputs) {
    return attempt(creator(normCreateElementwise, desc), inputs, x);
  };
  EXPECT_TRUE(fails(map({.kind = NORM_POW}, {x}), "2 inputs"));
  EXPECT_TRUE(fails(map({.kind = NORM_EXP}, {x, x}), "at most 1"));
  EXPECT_TRUE(fails(map({.kind = NORM_CLIP, .beta = NAN}, {x}), "NaN"));
  EXPECT_TRUE(fails(map({.kind = NORM_HARD_SIGMOID, .alpha = INFINITY}, {x}), "finite"));
  EXPECT_TRUE(fails(attempt(convert, {x}, describe({2, 6, 4})), "2x6x4"));
  EXPECT_TRUE(
      fails(attempt(convert, {describe({2, 4, 6}, {NORM_U8})}, describe({2, 4, 6}, {NORM_I32})),
            "int32"));
}

TEST_P(Arguments, ConcatAndPad) {
  EXPECT_TRUE(fails(attempt(creator(normCreateConcat, {.axis = 3}), {x}, x), "axis 3"));
  EXPECT_TRUE(fails(attempt(creator(normCreateConcat, {.axis = 1}), {x, x}, x), "add up to 8"));
  EXPECT_TRUE(fails(attempt(creator(normCreateConcat, {}), {describe({2, 4, 5})}, x), "2x4x5"));
  EXPECT_TRUE(fails(attempt(creator(normCreatePad, {.mode = 99}), {x}, x), "mode"));
  EXPECT_TRUE(
      fails(attempt(creator(normCreatePad, {.mode = NORM_PAD_EDGE, .before = {0, 0, -6}}), {x}, x),
            "axis 2"));
}

TEST_P(Arguments, ResizeAndPool) {
  EXPECT_TRUE(fails(attempt(creator(normCreateResize, {}), {x}, describe({2, 5, 6})), "channels"));
  EXPECT_TRUE(fails(attempt(creator(normCreateResize, {}), {describe({2, 4, 0})}, x), "empty"));
  EXPECT_TRUE(fails(attempt(creator(normCreateResize, {.scales = {-1}}), {x}, x), "scale"));
  EXPECT_TRUE(fails(attempt(creator(normCreatePool, {}), {x}, x), "window size"));
  EXPECT_TRUE(fails(attempt(creator(normCreatePool, {.taps = {7}}), {x}, x), "too small"));
  EXPECT_TRUE(fails(attempt(creator(normCreatePool, {.taps = {2}}), {x}, x), "2x4x5"));
}

TEST_P(Arguments, Convolution) {
  auto convolve = [&](const NormConvolutionDesc &desc, const Shape &filter,
                      const Shape &bias = {4}) {
    return attempt(creator(normCreateConvolution, desc), {x, describe(filter), describe(bias)}, x);
  };
  EXPECT_TRUE(fails(convolve({}, {4, 3, 1}), "channels"));
  EXPECT_TRUE(fails(convolve({}, {4, 4, 3}), "2x4x4"));
  EXPECT_TRUE(fails(convolve({}, {4, 4, 1}, {5}), "bias"));
  EXPECT_TRUE(fails(convolve({.groups = 3}, {4, 4, 1}), "groups"));
  EXPECT_TRUE(fails(convolve({.window = {.strides = {-1}}}, {4, 4, 1}), "stride"));
  EXPECT_TRUE(
      fails(convolve({.transposed = 1, .outputPadding = {1}}, {4, 4, 1}), "output padding"));
}

TEST_P(Arguments, Matmul) {
  auto multiply = [&](const NormMatmulDesc &desc, const std::vector<NormTensor> &inputs) {
    return attempt(creator(normCreateMatmul, desc), inputs, x);
  };
  const NormTensor square = describe({6, 6});
  EXPECT_TRUE(fails(multiply({}, {x}), "2 inputs"));
  EXPECT_TRUE(fails(multiply({}, {x, describe({6})}), "rank 2"));
  EXPECT_TRUE(fails(multiply({}, {x, describe({6, 6}, {NORM_I8})}), "int8"));
  EXPECT_TRUE(fails(multiply({.transposeA = 1}, {x, square}), "inner sizes are 4 and 6"));
  EXPECT_TRUE(fails(multiply({}, {x, describe({3, 6, 6})}), "broadcast"));
  EXPECT_TRUE(fails(multiply({}, {x, describe({6, 5})}), "2x4x5"));
  EXPECT_TRUE(fails(multiply({}, {x, square, perChannel}), "bias"));
  EXPECT_TRUE(fails(multiply({.activation = {99}}, {x, square}), "activation"));
}

TEST_P(Arguments, StridedCopy) {
  auto slice = [&](int64_t start, int64_t step, int64_t size) {
    return attempt(creator(normCreateStridedCopy, {.starts = {start}, .steps = {step}}),
                   {perChannel}, describe({size}));
  };
  for (const auto &[start, step, size] : std::vector<std::array<int64_t, 3>>{{-1, 1, 1},
                                                                             {4, -1, 1},
                                                                             {1, 1, 4},
                                                                             {0, 2, 3},
                                                                             {2, -1, 4},
                                                                             {0, 1, 6},
                                                                             {1, 1, 8},
                                                                             {0, 2, 8},
                                                                             {3, INT64_MIN, 2},
                                                                             {0, INT64_MAX, 3}})
    EXPECT_TRUE(fails(slice(start, step, size), "cannot take")) << start << ' ' << step;
  const Creator copy = creator(normCreateStridedCopy, {.axes = {0, 1, 2}});
  EXPECT_TRUE(fails(attempt(copy, {describe({2, 0, 6})}, x), "cannot take"));
  EXPECT_TRUE(fails(attempt(copy, {x}, describe({2, 24})), "rank"));
  EXPECT_TRUE(fails(attempt(copy, {x}, describe({2, 4, 6}, {NORM_I32})), "int32"));
  for (int32_t last : {1, 3, -1})
    EXPECT_TRUE(fails(attempt(creator(normCreateStridedCopy, {.axes = {0, 1, last}}), {x}, x),
                      "permutation"));
}

TEST_P(Arguments, ReduceAndSoftmax) {
  const NormTensor codes = describe({2, 4, 6}, {NORM_I8});
  EXPECT_TRUE(fails(attempt(creator(normCreateReduce, {.kind = 99}), {x}, x), "99"));
  EXPECT_TRUE(fails(attempt(creator(normCreateReduce, {.axes = 8}), {x}, x), "axes"));
  EXPECT_TRUE(fails(attempt(creator(normCreateReduce, {.axes = 2}), {x}, x), "2x1x6"));
  EXPECT_TRUE(fails(attempt(creator(normCreateReduce, {}), {codes}, x), "int8"));
  for (int32_t axis : {-1, 3})
    EXPECT_TRUE(fails(attempt(creator(normCreateSoftmax, {.axis = axis}), {x}, x), "no axis"));
  EXPECT_TRUE(fails(attempt(creator(normCreateSoftmax, {}), {x}, coefficients), "2x4x3"));
  EXPECT_TRUE(fails(attempt(creator(normCreateSoftmax, {}), {x}, codes), "int8"));
}

TEST_P(Arguments, FormulasAndIndexing) {
  auto formula = [&](const NormStep &step) {
    return attempt(creator(normCreateFormula, {0, 1, {step}}), {x}, x);
  };
  EXPECT_TRUE(fails(formula({99}), "unknown"));
  EXPECT_TRUE(fails(formula({NORM_SIN, 0, {1}}), "earlier step"));
  EXPECT_TRUE(fails(formula({NORM_LEAKY_RELU}), "numbers"));
  EXPECT_TRUE(fails(attempt(creator(normCreateFormula, {0, 17}), {x}, x), "17"));
  EXPECT_TRUE(
      fails(attempt(creator(normCreateLayerNorm, {}), {x, describe({3}), perChannel}, x), "scale"));
  EXPECT_TRUE(fails(attempt(creator(normCreateAttention, {}), {x, coefficients, x}, x), "keys"));
  EXPECT_TRUE(fails(attempt(creator(normCreateAttention, {}), {x, x, x, coefficients}, x), "bias"));
  EXPECT_TRUE(fails(attempt(creator(normCreateGather, {}), {x, coefficients}, x), "broadcast"));
  EXPECT_TRUE(fails(attempt(creator(normCreateGridSample, {.taps = 2}), {x, x}, x), "grid"));
  EXPECT_TRUE(fails(attempt(creator(normCreateConcat, {}), {describe({2}, {NORM_I64})}, x),
                    "only a conversion"));
}

TEST_P(Arguments, NullPointersAtCreation) {
  const NormConvertDesc desc{sizeof desc};
  NormOperands operands{sizeof operands, 1, &x, 1, &x};
  NormOp *op = nullptr;
  EXPECT_TRUE(fails(normCreateConvert(nullptr, &desc, &operands, &op), "context is null"));
  EXPECT_TRUE(fails(normCreateConvert(context(), nullptr, &operands, &op), "descriptor is null"));
  EXPECT_TRUE(fails(normCreateConvert(context(), &desc, nullptr, &op), "NormOperands is null"));
  EXPECT_TRUE(fails(normCreateConvert(context(), &desc, &operands, nullptr), "op is null"));
  operands.inputs = nullptr;
  EXPECT_TRUE(fails(normCreateConvert(context(), &desc, &operands, &op), "inputs is null"));
}

TEST_P(Arguments, DescriptorsOfOtherVersions) {
  struct {
    NormElementwiseDesc known;
    int32_t later;
  } desc{{.activation = {99}}, 0};
  const Creator create = [&](NormContext *context, const NormOperands *operands, NormOp **op) {
    return normCreateElementwise(context, &desc.known, operands, op);
  };
  EXPECT_TRUE(fails(attempt(create, {x}, x), "structSize"));
  desc.known.structSize = offsetof(NormElementwiseDesc, activation);
  EXPECT_EQ(attempt(create, {x}, x), NORM_OK);
  desc.known = {.structSize = sizeof desc};
  EXPECT_EQ(attempt(create, {x}, x), NORM_OK);
  desc.later = 1;
  EXPECT_TRUE(fails(attempt(create, {x}, x), "too old", NORM_UNSUPPORTED));
}

TEST_P(Arguments, BadBuffersRunNothing) {
  const Case test = caseWithWorkspace();
  const Op op = create(test);
  const Launch launch(context(), op.get(), test);
  launch.load(test);
  ASSERT_GT(launch.workspace.size(), 0U);
  auto runWith = [&](auto field, auto value) {
    NormBuffers buffers = launch.buffers();
    buffers.*field = value;
    return normOpRun(op.get(), &buffers);
  };
  void *null = nullptr, *misaligned = launch.output.data() + 1;
  EXPECT_TRUE(fails(runWith(&NormBuffers::workspaceBytes, launch.workspace.size() - 1),
                    std::to_string(launch.workspace.size()), NORM_SHORT_WORKSPACE));
  EXPECT_TRUE(fails(runWith(&NormBuffers::workspace, null), "workspace is null"));
  EXPECT_TRUE(fails(runWith(&NormBuffers::workspace, launch.workspace.data() + 4),
                    "workspace is not aligned"));
  EXPECT_TRUE(fails(runWith(&NormBuffers::inputCount, 2U), "inputs"));
  EXPECT_TRUE(fails(runWith(&NormBuffers::inputs, &null), "input 0 is null"));
  EXPECT_TRUE(fails(runWith(&NormBuffers::outputs, nullptr), "outputs is null"));
  EXPECT_TRUE(fails(runWith(&NormBuffers::outputs, &misaligned), "output 0 is not aligned"));
  EXPECT_TRUE(fails(normOpRun(op.get(), nullptr), "NormBuffers is null"));
  EXPECT_TRUE(fails(normOpRun(nullptr, nullptr), "op is null"));
  EXPECT_EQ(launch.output.read(), Bytes(launch.output.size(), kNaNByte));
  check(test, op);
}

TEST_P(Arguments, CopiesEndWithTheirAllocation) {
  const Buffer device(context(), 64);
  Bytes host(65);
  EXPECT_TRUE(fails(normCopyToDevice(context(), device.data(), host.data(), 65), "only 64"));
  EXPECT_TRUE(fails(normCopyToHost(context(), host.data(), device.data() + 60, 5), "only 4"));
  EXPECT_EQ(normCopyToDevice(context(), device.data() + 60, host.data(), 4), NORM_OK);
}

TEST_P(Arguments, UnknownOption) {
  EXPECT_TRUE(fails(normSetOption(context(), "colour", "red"), "colour"));
}

TEST_P(Arguments, MissingDevice) {
  NormContext *other = nullptr;
  EXPECT_TRUE(fails(normCreateContext(GetParam(), 999, &other), "999",
                    isCuda() ? NormStatus{NORM_UNAVAILABLE} : NormStatus{NORM_INVALID_ARGUMENT}));
  EXPECT_TRUE(fails(normCreateContext(99, 0, &other), "unknown device"));
}

TEST(TensorArguments, BadDescriptions) {
  size_t bytes = 0;
  auto measure = [&](const Shape &shape, const Format &format = {}) {
    const NormTensor tensor = describe(shape, format);
    return normTensorBytes(&tensor, &bytes);
  };
  EXPECT_TRUE(fails(measure({2, -3}), "negative"));
  EXPECT_TRUE(fails(measure({int64_t{1} << 32, int64_t{1} << 32}), "elements"));
  EXPECT_TRUE(fails(measure({2}, {.type = 99}), "type"));
  EXPECT_TRUE(fails(measure({2, 3, 4}, {.layout = 99}), "layout"));
  EXPECT_TRUE(fails(measure({2, 3}, {.layout = NORM_CHANNEL_LAST}), "rank 2"));
  EXPECT_TRUE(fails(measure({2}, {.type = NORM_I8, .scale = 0}), "scale"));
  EXPECT_TRUE(fails(measure({2}, {.type = NORM_I8, .zeroPoint = 128}), "zero point"));
  EXPECT_TRUE(fails(normTensorBytes(nullptr, &bytes), "tensor is null"));
}

TEST(TensorArguments, PixelPitches) {
  size_t bytes = 0;
  auto measure = [&](int64_t channels, int64_t pitch, const Format &format) {
    NormTensor tensor = describe({2, channels, 5}, format);
    tensor.pixelPitch = pitch;
    return normTensorBytes(&tensor, &bytes);
  };
  const Format half{NORM_F16, NORM_CHANNEL_LAST};
  requireOk(measure(8, 24, half));
  EXPECT_EQ(bytes, (9 * 24 + 8) * 2);
  for (NormLayout layout : {NORM_LINEAR, NORM_BLOCKED_4, NORM_BLOCKED_32})
    EXPECT_TRUE(fails(measure(32, 64, {NORM_F16, layout}), "only a channel-last"));
  EXPECT_TRUE(fails(measure(16, 8, half), "less than its channels"));
  EXPECT_TRUE(fails(measure(16, -16, half), "less than its channels"));
  EXPECT_TRUE(fails(measure(8, 20, half), "multiples of 16 bytes"));
  EXPECT_TRUE(fails(measure(4, 16, half), "multiples of 16 bytes"));
  EXPECT_TRUE(fails(measure(4, 16, {NORM_F32, NORM_CHANNEL_LAST_8}), "no padding"));
  EXPECT_TRUE(fails(measure(8, int64_t{1} << 62, half), "2^44"));
}

TEST(TensorArguments, SizesIncludeThePadding) {
  for (NormType type : kNumericTypes)
    for (NormLayout layout : kLayouts) {
      const Tensor tensor(filled({2, 37, 3}, 0), {type, layout});
      const NormTensor description = describe(tensor.shape, tensor.format);
      size_t bytes = 0;
      requireOk(normTensorBytes(&description, &bytes));
      EXPECT_EQ(bytes, tensor.bytes.size());
    }
}

} // namespace
} // namespace normtest
