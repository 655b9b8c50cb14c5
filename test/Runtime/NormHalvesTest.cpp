// Statistics and apply: the two halves of an instance norm.
#include "Harness.h"
#include "Reference.h"

#include <algorithm>

namespace normtest {
namespace {

constexpr float kUsualEpsilon = 1e-5F;

class NormHalves : public DeviceTest {
protected:
  Case statisticsOf(const Array &x, const Format &format, int64_t groups = 0) {
    const Shape channels{x.shape[1]};
    return statisticsCase({.epsilon = kUsualEpsilon, .groups = groups},
                          {{x, format},
                           random.tensor(channels, {random.pick(kFloatTypes)}, -2, -0.5),
                           random.tensor(channels, {random.pick(kFloatTypes)}, -1, 1)});
  }

  Case randomApply(const Shape &shape, const Format &format, const Format &output,
                   bool hasResidual) {
    NormApplyDesc desc{.activation = random.activation()};
    std::vector<Tensor> inputs{{random.channels(shape), format}, random.coefficients(shape)};
    if (hasResidual) {
      desc.finalActivation = random.activation();
      inputs.push_back(random.tensor(shape, output));
    }
    return applyCase(desc, std::move(inputs), output);
  }
};
NORM_TEST_ON(NormHalves, NORM_CPU, NORM_CUDA);

TEST_P(NormHalves, EveryTypeAndLayout) {
  for (NormType type : kFloatTypes)
    for (NormLayout layout : kLayouts)
      for (const Shape &shape :
           {Shape{2, 16, 6, 8}, Shape{3, 5, 37}, Shape{2, 36, 3, 4, 5}, Shape{1, 257, 3}}) {
        const Format format{type, layout};
        check(statisticsOf(random.channels(shape), format));
        check(randomApply(shape, format, format, random.oneIn(2)));
      }
  expectCudaKernels({"norm_statistics_x8", "norm_statistics_x4", "norm_statistics_x1",
                     "norm_apply_x8", "norm_apply_x4", "norm_apply_x1"});
}

TEST_P(NormHalves, LeakyRelusOnWholeVectors) {
  for (NormType type : kFloatTypes)
    for (int32_t kind : {NORM_IDENTITY, NORM_RELU, NORM_LEAKY_RELU}) {
      const Shape shape{3, 24, 9, 11};
      const Format dense{type, NORM_CHANNEL_LAST};
      std::vector<Tensor> inputs{{random.channels(shape), dense}, random.coefficients(shape)};
      check(applyCase({.activation = {kind, 0.1F}}, inputs,
                      {.type = type, .layout = NORM_CHANNEL_LAST, .channelsBefore = 8}));
      inputs.push_back(random.tensor(shape, dense));
      check(applyCase({.activation = {NORM_LEAKY_RELU, 2}, .finalActivation = {kind, 0.1F}}, inputs,
                      dense));
    }
  expectCudaKernels({"norm_apply_short"});
}

TEST_P(NormHalves, TogetherTheyAreTheNorm) {
  const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
  const Case first = statisticsOf(random.channels({2, 12, 9, 11}), format, 3);
  const Tensor &x = first.inputs[0];
  Case second = applyCase({}, {x, unpack(checkedOutput(first), first.expected.shape, {})}, format);
  second.expected = reference::instanceNorm({.epsilon = kUsualEpsilon, .groups = 3}, x,
                                            first.inputs[1], first.inputs[2], nullptr);
  check(second);
}

TEST_P(NormHalves, AMeanOfAHundredDeviationsAndAConstantChannel) {
  const Shape shape{2, 8, 131, 157};
  Array x = random.tensor(shape, {}, 98.3, 101.7);
  std::fill_n(x.values.begin(), countElements(shape, 2), 3.3);
  for (const Format &format :
       {Format{}, Format{NORM_F16, NORM_CHANNEL_LAST_8}, Format{NORM_BF16, NORM_BLOCKED_4}}) {
    const Case test = statisticsOf(x, format);
    check(applyCase({}, {test.inputs[0], unpack(checkedOutput(test), test.expected.shape, {})},
                    format));
  }
}

TEST_P(NormHalves, ApplyOverwritesItsInputOrItsResidual) {
  const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
  for (size_t input : {0, 2}) {
    Case test = randomApply({2, 20, 33, 35}, format, format, true);
    test.overwrittenInput = input;
    check(test);
  }
}

TEST_P(NormHalves, EmptyTensors) {
  for (const Shape &shape : {Shape{0, 4, 5}, Shape{2, 4, 0}}) {
    check(randomApply(shape, {}, {}, false));
    Case test = statisticsOf(filled(shape, 0), {});
    test.coefficients.reset();
    check(expecting(test, {0}));
  }
}

TEST_P(NormHalves, RandomShapes) {
  for (int trial = 0; trial < 100; ++trial) {
    const Shape shape = random.shape(600);
    const Format format = random.floatFormat();
    int64_t groups = random.integer(0, 4);
    Case test = statisticsOf(random.channels(shape), format,
                             groups > 0 && shape[1] % groups == 0 ? groups : 0);
    test.firstConstant = random.integer(1, 3);
    check(test);
    Format output = random.oneIn(2) ? format : random.numericFormat();
    output.layout = format.layout;
    check(randomApply(shape, format, output, random.oneIn(2)));
  }
}

} // namespace
} // namespace normtest
