#include "Harness.h"

#include <cmath>
#include <cstring>

namespace normtest {
namespace {

Case hardswish(const Values &values, const Format &format = {}) {
  const Shape shape{std::ssize(values)};
  return elementwiseCase({.activation = {NORM_HARDSWISH}}, {Tensor({shape, values}, format)}, shape,
                         format);
}

class Elementwise : public DeviceTest {
protected:
  /// Of values for which the kind has a moderate result.
  std::vector<Tensor> inputsFor(int32_t kind, const Shape &shapeOfA, const Format &formatOfA,
                                const Shape &shapeOfB, const Format &formatOfB) {
    const bool needsPositive = kind == NORM_POW || kind == NORM_SQRT;
    std::vector inputs{random.tensor(shapeOfA, formatOfA, needsPositive ? 0.25 : -3.5, 3.5)};
    if (kind >= NORM_ADD && kind <= NORM_POW)
      inputs.push_back(random.tensor(shapeOfB, formatOfB, kind == NORM_DIV ? 0.25 : -2, 2));
    return inputs;
  }
};
NORM_TEST_ON(Elementwise, NORM_CPU, NORM_CUDA);

TEST_P(Elementwise, EveryActivationInEveryTypeAndLayout) {
  const Shape shape{2, 13, 5, 7};
  for (int32_t kind : kActivations)
    for (NormType type : kNumericTypes)
      for (NormLayout layout : kLayouts)
        check(elementwiseCase({.activation = {kind, 0.1F}, .activationBeta = 0.7F},
                              {random.tensor(shape, {type, layout}, kind == NORM_SQRT ? 0 : -6, 6)},
                              shape, {type, layout}));
  expectCudaKernels({"elementwise_x8", "elementwise_x4", "elementwise_table"});
}

TEST_P(Elementwise, SumsAndProductsOfWholeVectors) {
  const Shape shape{3, 24, 9, 11};
  for (NormType type : kFloatTypes)
    for (int32_t kind : {NORM_ADD, NORM_MUL})
      for (const Shape &other : {shape, Shape{3, 24, 1, 1}})
        for (int32_t activation : {NORM_IDENTITY, NORM_RELU, NORM_LEAKY_RELU}) {
          const Format format{type, NORM_CHANNEL_LAST_8};
          check(elementwiseCase({.kind = kind, .activation = {activation, 0.1F}},
                                inputsFor(kind, shape, format, other, format), shape, format));
        }
  expectCudaKernels({"elementwise_short"});
}

TEST_P(Elementwise, ActivationsKeepNaNAndSurviveExtremes) {
  const Tensor x({{9}, {NAN, -1e30, -1000, -90, 0, 1e-20, 90, 1000, 1e30}});
  for (int32_t kind : kActivations)
    check(elementwiseCase({.activation = {kind, 0.1F}, .activationBeta = 0.7F}, {x}, x.shape, {}));
}

TEST_P(Elementwise, EveryKindInEveryType) {
  const Shape shape{3, 1709};
  for (int32_t kind = NORM_ADD; kind <= kActivations.back(); ++kind)
    for (NormType type : kNumericTypes)
      check(elementwiseCase({.kind = kind, .alpha = 0.2F, .beta = 0.5F},
                            inputsFor(kind, shape, {type}, shape, {type}), shape, {type}));
}

TEST_P(Elementwise, AFunctionAsTheKindIsFollowedByTheActivation) {
  const Shape shape{2, 13, 5, 7};
  const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
  check(elementwiseCase({.kind = NORM_CLIP,
                         .activation = {NORM_HARD_SIGMOID, 0.25F},
                         .alpha = -1,
                         .beta = 2,
                         .activationBeta = 0.3F},
                        {random.tensor(shape, format)}, shape, format));
}

TEST_P(Elementwise, KindsKeepNaNAndInfinity) {
  const Values values{NAN, -INFINITY, -2, 0, 0.5, 1, 3, INFINITY};
  const Shape shape{8, 8};
  const Tensor a(repeated(shape, values)), b({{8, 1}, values});
  for (int32_t kind : {NORM_MIN, NORM_MAX, NORM_POW})
    check(elementwiseCase({.kind = kind}, {a, b}, shape, {}));
  for (int32_t kind = NORM_EXP; kind <= kActivations.back(); ++kind)
    check(elementwiseCase({.kind = kind, .alpha = 0.2F, .beta = 0.5F}, {a}, shape, {}));
  for (auto [lowest, highest] : {std::pair(-INFINITY, 1.F), {0.F, INFINITY}, {2.F, 1.F}})
    check(elementwiseCase({.kind = NORM_CLIP, .alpha = lowest, .beta = highest}, {a}, shape, {}));
}

TEST_P(Elementwise, BroadcastsAlongEverySetOfAxes) {
  for (NormLayout layout : kLayouts)
    for (const Shape &shape : {Shape{2, 5, 3, 7}, Shape{2, 32, 3, 8}})
      for (int axes = 1; axes < 16; ++axes) {
        Shape smaller = shape;
        for (int axis = 0; axis < 4; ++axis)
          smaller[axis] = (axes >> axis & 1) != 0 ? 1 : shape[axis];
        const Format format{NORM_F16, layout};
        check(elementwiseCase({.kind = NORM_SUB},
                              {random.tensor(shape, format), random.tensor(smaller)}, shape,
                              format));
        check(elementwiseCase({.kind = NORM_SUB},
                              {random.tensor(smaller, format), random.tensor(shape, format)}, shape,
                              format));
      }
  expectCudaKernels({"elementwise_x8", "elementwise_x4", "elementwise_x1"});
}

TEST_P(Elementwise, MixedLayouts) {
  const Shape shape{2, 11, 3, 5};
  for (NormLayout a : kLayouts)
    for (NormLayout b : kLayouts)
      for (NormLayout y : kLayouts)
        check(elementwiseCase(
            {.kind = NORM_ADD, .activation = {NORM_SIGMOID}},
            {random.tensor(shape, {NORM_F16, a}), random.tensor(shape, {NORM_F32, b})}, shape,
            {NORM_F16, y}));
}

TEST_P(Elementwise, RanksZeroToEight) {
  Shape shape, a, b;
  for (int rank = 0; rank <= NORM_MAX_RANK; ++rank) {
    check(elementwiseCase({.kind = NORM_MUL}, {random.tensor(a), random.tensor(b)}, shape, {}));
    shape.push_back(2 + rank % 2);
    a.push_back(rank % 2 == 0 ? shape.back() : 1);
    b.push_back(rank % 2 == 0 ? 1 : shape.back());
  }
}

TEST_P(Elementwise, InPlaceOverEitherInput) {
  const Shape shape{2, 5, 1031};
  for (NormLayout layout : kLayouts)
    for (size_t input : {0, 1}) {
      const Format format{NORM_F16, layout};
      Case test = elementwiseCase({.kind = NORM_SUB},
                                  {random.tensor(shape, format), random.tensor(shape, format)},
                                  shape, format);
      test.overwrittenInput = input;
      check(test);
    }
}

TEST_P(Elementwise, EmptyTensors) {
  check(elementwiseCase({.kind = NORM_ADD}, {random.tensor({2, 0, 3}), random.tensor({1, 1, 3})},
                        {2, 0, 3}, {}));
}

TEST_P(Elementwise, HardswishAtItsCorners) {
  check(expecting(hardswish({-4, -3, -1.5, 1, 3}), {0, 0, -0.375, 0.6666667, 3}));
}

TEST_P(Elementwise, HalfHardswishDoesNotOverflow) {
  check(expecting(hardswish({11648, 11448}, {NORM_F16}), {11648, 11448}));
}

TEST_P(Elementwise, HardswishIsAccurateNearMinusThree) {
  check(expecting(hardswish({-2.9999998}), {-1.1920928e-7}));
}

TEST_P(Elementwise, QuantisedHardswishIsExactForEveryCode) {
  const Format format{.type = NORM_I8, .scale = 1.F / 16};
  auto valuesOf = [](Values codes) {
    for (double &code : codes)
      code /= 16;
    return codes;
  };
  check(expecting(hardswish(valuesOf({-128, -48, -47, -24, -1, 0, 1, 8, 16, 24, 48, 127}), format),
                  valuesOf({0, 0, 0, -6, 0, 0, 1, 5, 11, 18, 48, 127})));
  Values codes;
  for (int code = -128; code < 128; ++code)
    codes.push_back(code);
  Case test = hardswish(valuesOf(codes), format);
  test.tolerance = kExact;
  check(test);
}

TEST_P(Elementwise, QuantisedBlockedHardswishIsOneKernel) {
  const Tensor x = random.tensor({1, 32, 4, 4}, {NORM_I8, NORM_BLOCKED_32});
  const Case test = elementwiseCase({.activation = {NORM_HARDSWISH}}, {x}, x.shape, x.format);
  Op op = create(test);
  check(test, op);
  EXPECT_EQ(std::strchr(normOpKernels(op.get()), '+'), nullptr) << normOpKernels(op.get());
}

TEST_P(Elementwise, RandomProblems) {
  for (int round = 0; round < 300; ++round) {
    const Shape shape = random.shape(100);
    auto inputShape = [&] {
      Shape sizes = shape;
      for (int64_t &size : sizes)
        size = random.oneIn(4) ? 1 : size;
      return sizes;
    };
    auto kind = int32_t(random.integer(NORM_UNARY, kActivations.back()));
    const std::array shapes{inputShape(), inputShape()};
    const std::array formats{random.numericFormat(), random.numericFormat(),
                             random.numericFormat()};
    const NormElementwiseDesc desc{.kind = kind,
                                   .activation = random.activation(),
                                   .alpha = float(random.real(-1, 1)),
                                   .beta = float(random.real(0, 2))};
    Case test = elementwiseCase(desc, inputsFor(kind, shapes[0], formats[0], shapes[1], formats[1]),
                                shape, formats[2]);
    test.firstConstant = random.integer(1, 3);
    check(test);
  }
}

} // namespace
} // namespace normtest
