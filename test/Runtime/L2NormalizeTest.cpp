#include "Harness.h"

#include <cmath>

namespace normtest {
namespace {

constexpr float kSsdEpsilon = 1e-10F;
constexpr std::array<int32_t, 3> kPlaces{NORM_EPSILON_IN_ROOT, NORM_EPSILON_AFTER_ROOT,
                                         NORM_EPSILON_AS_FLOOR};

class L2Normalize : public DeviceTest {
protected:
  void checkBothModes(NormL2NormalizeDesc desc, const std::vector<Tensor> &inputs) {
    for (desc.acrossSpatial = 0; desc.acrossSpatial <= 1; ++desc.acrossSpatial)
      check(l2NormalizeCase(desc, inputs));
  }

  std::vector<Tensor> weighted(const Shape &shape, const Format &format) {
    return {{random.channels(shape), format}, random.tensor({shape[1]}, {}, -20, 20)};
  }

  /// Expects a hand-worked answer in both modes, of the reference too.
  void checkAnswer(NormL2NormalizeDesc desc, const std::vector<Tensor> &inputs,
                   const Values &answer) {
    checkBothModes(desc, inputs);
    for (desc.acrossSpatial = 0; desc.acrossSpatial <= 1; ++desc.acrossSpatial)
      check(expecting(l2NormalizeCase(desc, inputs), answer));
  }
};
NORM_TEST_ON(L2Normalize, NORM_CPU, NORM_CUDA);

TEST_P(L2Normalize, EveryTypeLayoutAndChannelCount) {
  const std::vector<Shape> shapes{{3, 1, 131},    {2, 3, 5, 7},   {2, 20, 4, 4, 4},
                                  {2, 33, 3, 11}, {5, 37, 1, 1},  {1, 64, 19, 16},
                                  {2, 512, 3, 4}, {1, 1024, 2, 2}};
  for (NormType type : kFloatTypes)
    for (NormLayout layout : kLayouts)
      for (const Shape &shape : shapes)
        checkBothModes({.epsilon = kSsdEpsilon}, weighted(shape, {type, layout}));
  expectCudaKernels({"l2_normalize_columns_aligned", "l2_normalize_columns_shifted",
                     "l2_normalize_columns_blocked", "l2_normalize_short_rows_x8",
                     "l2_normalize_short_rows_x4", "l2_normalize_short_rows_x1"});
}

TEST_P(L2Normalize, LongVectorsAndWidePlanes) {
  for (NormType type : {NORM_F32, NORM_F16})
    for (NormLayout layout : kLayouts)
      for (const Shape &shape : {Shape{2, 1031, 5}, Shape{1, 9001, 2}, Shape{2, 70001, 1},
                                 Shape{2, 3, 9001}, Shape{2, 3, 801}, Shape{1, 96, 38, 38}})
        checkBothModes({.epsilon = kSsdEpsilon}, weighted(shape, {type, layout}));
  for (std::string kernel : {"l2_normalize_block_rows_by_", "l2_normalize_team_rows_by_"})
    expectCudaKernels({kernel + "lane", kernel + "slab", kernel + "element"});
}

TEST_P(L2Normalize, RanksThatOnlyTheLinearLayoutHas) {
  for (NormType type : kFloatTypes)
    for (const Shape &shape :
         {Shape{1, 1}, Shape{301, 3}, Shape{7, 512}, Shape{3, 2051}, Shape{2, 3, 2, 1, 2, 3, 1, 2}})
      checkBothModes({.epsilon = kSsdEpsilon}, weighted(shape, {type}));
}

TEST_P(L2Normalize, NoSharedOrPerChannelWeightOfAnyFloatTypeConstantOrNot) {
  for (NormLayout layout : kLayouts) {
    const Tensor x = random.tensor({2, 11, 5, 8}, {NORM_F16, layout});
    checkBothModes({}, {x});
    for (NormType type : kFloatTypes)
      for (int64_t count : {1, 11}) {
        const Tensor weight = random.tensor({count}, {type});
        checkBothModes({}, {x, weight});
        Case test = l2NormalizeCase({}, {x, weight});
        test.firstConstant = 1;
        check(test);
      }
  }
}

TEST_P(L2Normalize, EpsilonHasThreePlaces) {
  const std::array answers{Values{0.02996257, 0.03995009}, Values{0.59988, 0.79984},
                           Values{0.6, 0.8}};
  for (int32_t place : kPlaces) {
    checkAnswer({.epsilon = kSsdEpsilon, .epsilonPlace = place}, {Array{{1, 2}, {3e-7, 4e-7}}},
                answers[place]);
    // Some pixels are shorter than epsilon, and some longer.
    for (NormLayout layout : kLayouts)
      checkBothModes({.epsilon = 3, .epsilonPlace = place},
                     weighted({2, 5, 40}, {NORM_F32, layout}));
  }
}

TEST_P(L2Normalize, WeightsMultiplyInBothModes) {
  checkAnswer({.epsilon = kSsdEpsilon}, {Array{{1, 2, 1, 1}, {3, 4}}, Array{{2}, {2, 4}}},
              {1.2, 3.2});
}

TEST_P(L2Normalize, TwentyThousandSamplesAcrossSpace) {
  const Case test = l2NormalizeCase({.epsilon = 1e-14F, .acrossSpatial = 1},
                                    {filled({20000, 1, 1, 31}, 1), filled({1}, 1)});
  check(expecting(test, {0.1796053}));
}

TEST_P(L2Normalize, AZeroVectorGivesZerosWithAnyEpsilon) {
  for (NormType type : kFloatTypes)
    for (NormLayout layout : kLayouts)
      for (int32_t place : kPlaces)
        for (float epsilon : {0.F, 1e-44F, 2e-38F, 1e-12F})
          checkBothModes({.epsilon = epsilon, .epsilonPlace = place},
                         {{filled({1, 2, 1, 1}, 0), {type, layout}}, filled({2}, 20)});
}

TEST_P(L2Normalize, HalfSquaresNeitherOverflowNorVanish) {
  for (NormLayout layout : kLayouts)
    for (double size : {65504.0, 0x1p-24})
      checkBothModes({}, {{repeated({2, 64, 9}, {size, -size}), {NORM_F16, layout}}});
}

TEST_P(L2Normalize, ANaNStaysInItsVector) {
  for (NormLayout layout : kLayouts)
    for (int32_t place : kPlaces) {
      Array x = random.channels({3, 9, 37});
      x.values[5 * 37 + 36] = x.values.back() = NAN;
      checkBothModes({.epsilon = kSsdEpsilon, .epsilonPlace = place}, {{x, {NORM_F16, layout}}});
    }
}

TEST_P(L2Normalize, InPlace) {
  for (NormLayout layout : kLayouts)
    for (const Shape &shape : {Shape{2, 21, 1201}, Shape{2, 2100, 8}})
      for (int32_t acrossSpatial : {0, 1}) {
        Case test = l2NormalizeCase({.acrossSpatial = acrossSpatial},
                                    weighted(shape, {random.pick(kFloatTypes), layout}));
        test.overwrittenInput = 0;
        check(test);
      }
}

TEST_P(L2Normalize, EmptyTensorsLaunchNothing) {
  for (const Shape &shape : {Shape{0, 3, 4}, Shape{2, 0, 4}, Shape{2, 3, 4, 0}}) {
    const Case test = l2NormalizeCase({}, weighted(shape, {}));
    check(test);
    EXPECT_STREQ(normOpKernels(create(test).get()), "");
  }
}

TEST_P(L2Normalize, RandomProblems) {
  for (int round = 0; round < 150; ++round) {
    const Shape shape = random.shape(600);
    std::vector<Tensor> inputs{random.tensor(shape, random.floatFormat())};
    if (!random.oneIn(4))
      inputs.push_back(random.tensor({random.oneIn(3) ? 1 : shape[1]}, {random.pick(kFloatTypes)}));
    checkBothModes({.epsilon = float(random.real(0, 2)), .epsilonPlace = random.pick(kPlaces)},
                   inputs);
  }
}

TEST_P(L2Normalize, LargeSsdFeatureMaps) {
  checkBothModes({.epsilon = kSsdEpsilon}, weighted({2, 512, 38, 38}, {}));
  checkBothModes({.epsilon = kSsdEpsilon},
                 weighted({1, 512, 64, 64}, {NORM_F16, NORM_CHANNEL_LAST_8}));
}

} // namespace
} // namespace normtest
