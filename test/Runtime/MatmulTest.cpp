#include "Harness.h"

#include <algorithm>
#include <cmath>

namespace normtest {
namespace {

Shape matrices(Shape leading, int64_t rows, int64_t columns, int32_t isTransposed) {
  leading.insert(leading.end(), {isTransposed ? columns : rows, isTransposed ? rows : columns});
  return leading;
}

class Matmul : public ProductTest {
protected:
  /// With an f32 bias if `biases` is not 0.
  Case randomCase(const NormMatmulDesc &desc, const Shape &a, const Shape &b, NormType type,
                  int64_t biases = 0) {
    std::vector inputs{random.tensor(a, {type}, -1, 1), random.tensor(b, {type}, -1, 1)};
    if (biases > 0)
      inputs.push_back(random.tensor({biases}));
    return matmulCase(desc, std::move(inputs), {type});
  }
};
NORM_TEST_ON(Matmul, NORM_CPU, NORM_CUDA);

TEST_P(Matmul, EveryTranspositionInEveryType) {
  for (NormType type : kFloatTypes)
    for (int32_t transposeA : {0, 1})
      for (int32_t transposeB : {0, 1})
        for (const Shape &sizes : {Shape{5, 7, 3}, Shape{40, 64, 24}})
          check(randomCase({.transposeA = transposeA, .transposeB = transposeB},
                           matrices({2}, sizes[0], sizes[1], transposeA),
                           matrices({2}, sizes[1], sizes[2], transposeB), type));
  expectCudaKernels({"cublas"});
}

TEST_P(Matmul, BroadcastsTheLeadingAxes) {
  const std::vector<Shape> leading{{}, {1}, {3}, {2, 1}, {2, 3}};
  for (const Shape &ofA : leading)
    for (const Shape &ofB : leading) {
      const int32_t transposeA = random.oneIn(2);
      Case test = randomCase({.transposeA = transposeA}, matrices(ofA, 4, 6, transposeA),
                             matrices(ofB, 6, 5, 0), NORM_F16);
      test.firstConstant = random.integer(1, 2);
      check(test);
    }
}

TEST_P(Matmul, AClassifierIsOneKernelWhicheverWayItsWeightsLie) {
  for (int32_t transposeB : {0, 1}) {
    Case test = randomCase({.transposeB = transposeB, .activation = {NORM_HARDSWISH}}, {3, 960},
                           matrices({}, 960, 40, transposeB), NORM_F16, 40);
    test.firstConstant = 1;
    const Op op = create(test);
    check(test, op);
    EXPECT_EQ(normOpKernels(op.get()) == std::string("pointwise_8w"), isCuda());
  }
}

TEST_P(Matmul, ALongSumOfHalvesStaysInFullPrecision) {
  const Tensor a(filled({2, 20000}, 8), {NORM_F16}), b(filled({20000, 3}, 0.5), {NORM_F16});
  check(expecting(matmulCase({}, {a, b}, {}), {80000}));
  check(randomCase({}, {2, 20000}, {20000, 8}, NORM_F16));
}

TEST_P(Matmul, TheSecondOperandIsRoundedToTheTypeOfTheFirst) {
  const Tensor a(filled({1, 1}, 1), {NORM_BF16}), b(filled({1, 1}, 1.003));
  check(expecting(matmulCase({}, {a, b}, {}), {1}));
}

TEST_P(Matmul, UsesTf32OnlyIfAllowed) {
  for (int32_t allowTf32 : {0, 1})
    check(randomCase({.allowTf32 = allowTf32}, {64, 64}, {64, 64}, NORM_F32));
}

TEST_P(Matmul, Bfloat16OnAnOldGpu) {
  setOption("cuda.arch", "75");
  check(randomCase({.transposeB = 1}, {5, 16}, {8, 16}, NORM_BF16, 8));
}

TEST_P(Matmul, ANaNSpoilsItsRowAlone) {
  for (NormType type : kFloatTypes) {
    Array a = random.tensor({4, 16});
    a.values[17] = NAN;
    check(matmulCase({.transposeB = 1, .activation = {NORM_RELU}},
                     {{a, {type}}, random.tensor({8, 16}, {type})}, {type}));
  }
}

TEST_P(Matmul, LargeBatchOfTinyMatrices) {
  check(randomCase({}, {70001, 1, 3}, {70001, 3, 2}, NORM_F16));
}

TEST_P(Matmul, EmptyTensors) {
  check(randomCase({}, {0, 2, 3}, {3, 4}, NORM_F32));
  check(randomCase({}, {2, 3}, {3, 0}, NORM_F32));
  check(randomCase({}, {2, 0}, {0, 4}, NORM_F16));
  check(randomCase({.activation = {NORM_RELU}}, {3, 2, 0}, {0, 4}, NORM_F16, 4));
}

TEST_P(Matmul, RandomProblems) {
  for (int round = 0; round < (isCuda() ? 60 : 300); ++round) {
    const NormMatmulDesc desc{.transposeA = random.oneIn(3),
                              .transposeB = random.oneIn(2),
                              .activation = random.activation()};
    auto size = [&] { return random.oneIn(2) ? 8 * random.integer(1, 5) : random.integer(1, 20); };
    const int64_t rows = size(), depth = size(), columns = size();
    const Shape batch{random.integer(1, 3), random.integer(1, 3)};
    auto format = [&](const Shape &shape) {
      Format chosen = random.floatFormat();
      chosen.layout = shape.size() > 2 ? chosen.layout : NORM_LINEAR;
      return chosen;
    };
    auto operand = [&](int64_t height, int64_t width, int32_t isTransposed) {
      Shape leading(batch.begin() + random.integer(0, 2), batch.end());
      for (int64_t &count : leading)
        count = random.oneIn(3) ? 1 : count;
      const Shape shape = matrices(leading, height, width, isTransposed);
      return random.tensor(shape, format(shape), -1, 1);
    };
    std::vector inputs{operand(rows, depth, desc.transposeA),
                       operand(depth, columns, desc.transposeB)};
    if (random.oneIn(2))
      inputs.push_back(random.tensor({columns}, {random.pick(kFloatTypes)}));
    Case test = matmulCase(desc, inputs, {});
    test.output = format(test.expected.shape);
    test.firstConstant = random.integer(0, 3);
    check(test);
  }
}

} // namespace
} // namespace normtest
