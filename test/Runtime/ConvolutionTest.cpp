// On CUDA each new problem times a dozen of cuDNN's engines, so each case here serves several ends.
#include "Harness.h"

#include <algorithm>
#include <cmath>

namespace normtest {
namespace {

constexpr NormWindow kPaddedByOne{.padBefore = {1, 1, 1}, .padAfter = {1, 1, 1}};

struct Problem {
  Shape input, filter;
  Format format;
  NormConvolutionDesc desc{};
  bool hasBias = false, hasConstantFilter = true;
  std::optional<NormLayout> inputLayout;
  std::optional<NormType> filterType;
};

class Convolution : public ProductTest {
protected:
  Case makeCase(const Problem &problem) {
    Format input = problem.format;
    input.layout = problem.inputLayout.value_or(input.layout);
    // The taps fit the data's type, so that it does not matter whether a back end casts them.
    const Tensor taps = random.tensor(problem.filter, {input.type}, -0.5, 0.5);
    std::vector<Tensor> inputs{random.tensor(problem.input, input, -1, 1),
                               Tensor(taps, {problem.filterType.value_or(input.type)})};
    const NormConvolutionDesc &desc = problem.desc;
    if (problem.hasBias)
      inputs.push_back(
          random.tensor({desc.transposed ? problem.filter[1] * std::max<int64_t>(desc.groups, 1)
                                         : problem.filter[0]},
                        inputs[1].format, -1, 1));
    Case test = convolutionCase(desc, inputs, problem.format);
    if (problem.hasConstantFilter)
      test.firstConstant = 1;
    return test;
  }

  void checkProblem(const Problem &problem) {
    const Case test = makeCase(problem);
    check(test);
    if (isCuda())
      return;
    setOption("cpu.convolution", "library");
    check(test);
    setOption("cpu.convolution", "");
  }
};
NORM_TEST_ON(Convolution, NORM_CPU, NORM_CUDA);

TEST_P(Convolution, EveryLayoutInBothDirections) {
  for (NormLayout layout : kLayouts) {
    checkProblem(
        {{2, 5, 7, 9}, {11, 5, 3, 3}, {kFloatTypes[layout % 3], layout}, {.window = kPaddedByOne}});
    checkProblem({.input = {2, 5, 3, 4, 3},
                  .filter = {5, 11, 2, 2, 2},
                  .format = {kFloatTypes[(layout + 1) % 3], layout},
                  .desc = {.transposed = 1, .window = {.strides = {2, 2, 2}}},
                  .hasBias = true});
  }
  expectCudaKernels({"cudnn"});
}

TEST_P(Convolution, StridedVolumeWithBiasAndActivation) {
  checkProblem(
      {.input = {1, 16, 6, 7, 8},
       .filter = {32, 16, 3, 3, 3},
       .format = {NORM_F16, NORM_CHANNEL_LAST_8},
       .desc = {.window = {.strides = {1, 2, 2}, .padBefore = {1, 1, 1}, .padAfter = {1, 1, 1}},
                .activation = {NORM_LEAKY_RELU, 0.01F}},
       .hasBias = true,
       .filterType = NORM_F32});
}

TEST_P(Convolution, OneDimensionWithDilation) {
  const NormWindow window{.strides = {2}, .dilations = {3}, .padBefore = {2}, .padAfter = {2}};
  checkProblem({{2, 3, 41}, {4, 3, 5}, {NORM_F32}, {.window = window, .activation = {NORM_TANH}}});
  checkProblem(
      {{2, 3, 11}, {3, 4, 5}, {NORM_F32, NORM_CHANNEL_LAST}, {.transposed = 1, .window = window}});
}

TEST_P(Convolution, DilationAsWideAsTheImage) {
  for (int64_t gap : {4, 9, 12})
    checkProblem(
        {{2, 16, 10, 9},
         {24, 16, 3, 3},
         {NORM_F32, NORM_CHANNEL_LAST},
         {.window = {.dilations = {gap, gap}, .padBefore = {gap, gap}, .padAfter = {gap, gap}}}});
}

TEST_P(Convolution, LopsidedPadding) {
  const NormWindow window{.strides = {2, 1}, .padBefore = {0, 2}, .padAfter = {1, 0}};
  checkProblem({{1, 3, 8, 7}, {5, 3, 3, 3}, {NORM_F16, NORM_CHANNEL_LAST_8}, {.window = window}});
  checkProblem({{1, 3, 4, 7}, {3, 5, 3, 3}, {NORM_F32}, {.transposed = 1, .window = window}});
}

TEST_P(Convolution, OutputPadding) {
  NormWindow window = kPaddedByOne;
  window.strides[0] = window.strides[1] = 2;
  checkProblem({{1, 8, 5, 6},
                {8, 4, 3, 3},
                {NORM_F16, NORM_CHANNEL_LAST},
                {.transposed = 1, .window = window, .outputPadding = {1, 1}}});
  // No tap reaches the last rows, which hold the bias alone.
  checkProblem({.input = {1, 3, 4, 4},
                .filter = {3, 2, 2, 2},
                .desc = {.transposed = 1, .window = {.strides = {3, 3}}, .outputPadding = {2, 0}},
                .hasBias = true});
}

TEST_P(Convolution, Groups) {
  checkProblem({{2, 6, 5, 5}, {9, 2, 3, 3}, {NORM_F32, NORM_CHANNEL_LAST_8}, {.groups = 3}});
  checkProblem({{1, 12, 6, 6},
                {12, 1, 3, 3},
                {NORM_F16, NORM_BLOCKED_32},
                {.window = kPaddedByOne, .groups = 12}});
  checkProblem({{1, 6, 4, 5},
                {6, 2, 2, 2},
                {NORM_F32},
                {.transposed = 1, .window = {.strides = {2, 2}}, .groups = 2}});
}

TEST_P(Convolution, RunTimeFilterAndAnotherInputLayout) {
  checkProblem({.input = {2, 1, 5, 6, 7},
                .filter = {12, 1, 3, 3, 3},
                .format = {NORM_F16, NORM_CHANNEL_LAST_8},
                .desc = {.window = kPaddedByOne, .activation = {NORM_SIGMOID}},
                .hasBias = true,
                .hasConstantFilter = false,
                .inputLayout = NORM_LINEAR});
  checkProblem({.input = {1, 10, 4, 4},
                .filter = {10, 3, 1, 1},
                .desc = {.transposed = 1},
                .hasConstantFilter = false,
                .inputLayout = NORM_BLOCKED_4});
}

TEST_P(Convolution, UsesTf32OnlyIfAllowed) {
  for (int32_t allowTf32 : {0, 1})
    checkProblem(
        {{1, 32, 12, 12}, {32, 32, 3, 3}, {NORM_F32, NORM_CHANNEL_LAST}, {.allowTf32 = allowTf32}});
}

TEST_P(Convolution, Bfloat16OnAnOldGpu) {
  setOption("cuda.arch", "75");
  checkProblem({.input = {1, 5, 6, 6},
                .filter = {7, 5, 3, 3},
                .format = {NORM_BF16, NORM_CHANNEL_LAST_8},
                .hasBias = true});
}

TEST_P(Convolution, ANaNStaysOutOfThePaddingLanes) {
  const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
  Array x = random.channels({1, 3, 4, 4});
  x.values[5] = NAN;
  check(convolutionCase({}, {{x, format}, random.tensor({5, 3, 1, 1}, {NORM_F16})}, format));
}

TEST_P(Convolution, EmptyBatch) { checkProblem({{0, 3, 5, 5}, {4, 3, 3, 3}}); }

TEST_P(Convolution, RandomProblems) {
  for (int round = 0; round < (isCuda() ? 10 : 300); ++round) {
    const int64_t groups = random.oneIn(3) ? random.integer(2, 3) : 1;
    Problem problem{.filter = {groups * random.integer(1, 9), random.integer(1, 9)},
                    .format = random.floatFormat(),
                    .desc = {.transposed = random.oneIn(2),
                             .groups = groups,
                             .activation = random.activation()},
                    .hasBias = random.oneIn(2),
                    .hasConstantFilter = random.oneIn(2),
                    .inputLayout = random.pick(kLayouts)};
    NormConvolutionDesc &desc = problem.desc;
    problem.input = {random.integer(1, 2),
                     desc.transposed ? problem.filter[0] : problem.filter[1] * groups};
    for (int64_t axis = 0, spatialRank = random.integer(1, 3); axis < spatialRank; ++axis) {
      int64_t taps = random.integer(1, 3);
      desc.window.strides[axis] = random.integer(1, 3);
      desc.window.dilations[axis] = random.integer(1, 2);
      desc.window.padBefore[axis] = random.integer(0, taps - 1);
      desc.window.padAfter[axis] = random.integer(0, taps - 1);
      if (desc.transposed)
        desc.outputPadding[axis] = random.integer(0, desc.window.strides[axis] - 1);
      problem.filter.push_back(taps);
      problem.input.push_back((taps - 1) * desc.window.dilations[axis] + random.integer(1, 4));
    }
    checkProblem(problem);
  }
}

} // namespace
} // namespace normtest
