// The CPU's own convolution, at sizes that reach each of its loops with vectors of 8 or 16 lanes.
#include "Harness.h"

#include <cmath>

namespace normtest {
namespace {

constexpr Format kFormat{NORM_F32, NORM_CHANNEL_LAST};

class CpuConvolution : public DeviceTest {
protected:
  void SetUp() override {
    DeviceTest::SetUp();
    setOption("cpu.convolution", "direct");
  }

  Case makeCase(const NormConvolutionDesc &desc, const Shape &input, const Shape &filter) {
    const int64_t outputs =
        desc.transposed ? filter[1] * std::max<int64_t>(desc.groups, 1) : filter[0];
    std::vector<Tensor> inputs{random.tensor(input, kFormat, -1, 1),
                               random.tensor(filter, {}, -0.5, 0.5)};
    if (!random.oneIn(3))
      inputs.push_back(random.tensor({outputs}, {}, -1, 1));
    Case test = convolutionCase(desc, inputs, kFormat);
    test.firstConstant = 1;
    return test;
  }

  void checkBy(const std::string &kernel, const Case &test) {
    const Op op = create(test);
    check(test, op);
    EXPECT_NE(std::string(normOpKernels(op.get())).find(kernel), std::string::npos)
        << toString(test) << " by " << normOpKernels(op.get());
  }

  /// Long enough in its last axis for strips that lie within a row.
  Case withRandomWindow(int64_t groups, int64_t inputs, int64_t outputs) {
    NormConvolutionDesc desc{
        .transposed = random.oneIn(3), .groups = groups, .activation = random.activation()};
    Shape input{random.integer(1, 2), groups * inputs};
    Shape filter =
        desc.transposed ? Shape{groups * inputs, outputs} : Shape{groups * outputs, inputs};
    for (int64_t axis = 0, rank = random.integer(1, 3); axis < rank; ++axis) {
      const bool isLast = axis == rank - 1;
      const int64_t taps = random.integer(1, isLast ? 5 : 3);
      const int64_t dilation = random.oneIn(3) ? random.integer(2, 4) : 1;
      const int64_t span = (taps - 1) * dilation + 1, most = desc.transposed ? span - 1 : span + 1;
      NormWindow &window = desc.window;
      window.strides[axis] = random.oneIn(2) ? 1 : random.integer(2, isLast ? 4 : 2);
      window.dilations[axis] = dilation;
      window.padBefore[axis] = random.integer(0, most);
      window.padAfter[axis] = random.integer(0, most);
      const int64_t padding = window.padBefore[axis] + window.padAfter[axis];
      const int64_t least =
          std::max<int64_t>(desc.transposed ? padding - span + 2 : span - padding, 1);
      if (desc.transposed)
        desc.outputPadding[axis] = random.integer(0, window.strides[axis] - 1);
      filter.push_back(taps);
      input.push_back(least + random.integer(0, isLast && random.oneIn(2) ? 30 : 2));
    }
    return makeCase(desc, input, filter);
  }
};
NORM_TEST_ON(CpuConvolution, NORM_CPU);

TEST_P(CpuConvolution, LanesAreOutputs) {
  for (int round = 0; round < 150; ++round)
    checkBy("direct_outputs",
            withRandomWindow(random.oneIn(4) ? 2 : 1, random.oneIn(4) ? 33 : random.integer(1, 6),
                             random.integer(9, 80)));
}

TEST_P(CpuConvolution, LanesAreChannels) {
  for (int round = 0; round < 150; ++round)
    checkBy("direct_channels", withRandomWindow(random.integer(16, 150), 1, 1));
}

TEST_P(CpuConvolution, LanesAreInputs) {
  for (int round = 0; round < 100; ++round)
    checkBy("direct_inputs", withRandomWindow(random.integer(1, 2), 16 * random.integer(1, 3),
                                              random.integer(1, 4)));
}

TEST_P(CpuConvolution, AWindowFillsATileOrItsCopiesBeforeTheStripsDo) {
  const NormWindow wide{.padBefore = {3, 3, 3}, .padAfter = {4, 4, 4}};
  checkBy("direct", makeCase({.window = wide}, {1, 3, 4, 5, 13}, {5, 3, 8, 8, 8}));
  const NormWindow usual{.padBefore = {1, 1, 1}, .padAfter = {1, 1, 1}};
  checkBy("direct", makeCase({.window = usual}, {1, 32, 7, 8, 2}, {16, 32, 3, 3, 3}));
  checkBy("direct", makeCase({.window = {.padBefore = {31}}}, {1, 2, 100}, {3, 2, 63}));
}

TEST_P(CpuConvolution, MoreTapsGoToTheLibrary) {
#ifndef NORM_WITH_ONEDNN
  GTEST_SKIP() << "the runtime was built without oneDNN";
#endif
  checkBy("onednn", makeCase({}, {1, 2, 100}, {3, 2, 64}));
  checkBy("onednn", makeCase({}, {1, 2, 25, 24}, {3, 2, 23, 23}));
}

TEST_P(CpuConvolution, ThreadsShareOutPixelsOrChannels) {
  const NormConvolutionDesc relu{.activation = {NORM_RELU}}, curve{.activation = {NORM_HARDSWISH}};
  for (const NormConvolutionDesc &desc : {relu, curve}) {
    checkBy("direct", makeCase(desc, {1, 300, 1, 1}, {1000, 300, 1, 1}));
    checkBy("direct", makeCase(desc, {1, 40, 9, 9}, {200, 40, 3, 3}));
    checkBy("direct", makeCase(desc, {2, 16, 70, 71}, {24, 16, 3, 3}));
  }
}

TEST_P(CpuConvolution, ANaNOrAnInfinityReachesOnlyItsWindows) {
  const NormWindow window{.padBefore = {1, 1}, .padAfter = {1, 1}};
  for (const double fault : {double(NAN), double(INFINITY)})
    for (const Shape &filter : {Shape{20, 16, 3, 3}, Shape{3, 16, 3, 3}, Shape{16, 1, 3, 3}}) {
      Array x = random.channels({2, 16, 5, 15});
      x.values[14] = x.values[x.values.size() - 38] = fault;
      check(convolutionCase({.window = window, .groups = 16 / filter[1], .activation = {NORM_RELU}},
                            {{x, kFormat}, random.tensor(filter)}, kFormat));
    }
}

TEST_P(CpuConvolution, NamesAWrongOption) {
  setOption("cpu.convolution", "fast");
  EXPECT_THROW(create(makeCase({}, {1, 2, 5}, {3, 2, 1})), std::runtime_error);
  EXPECT_NE(std::string(normLastError()).find("not 'fast'"), std::string::npos);
}

} // namespace
} // namespace normtest
