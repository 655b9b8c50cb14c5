// A fused convolution is timed against the composed one once, and the record decides from then on.
#include "CacheFolder.h"
#include "FusedLayer.h"
#include "Harness.h"

namespace normtest {
namespace {

constexpr const char *kFolder = "fused-v2";

class ConvolvedContest : public DeviceTest {
protected:
  Case layer(int64_t side = 19) {
    return randomCase(random,
                      {.sources = {{16}, normalised(16)},
                       .outputChannels = 32,
                       .taps = {3, 3},
                       .sizes = {side, 21},
                       .batch = 2,
                       .hasStatistics = true},
                      NORM_F16);
  }

  /// The one record's line of times.
  std::string record() const {
    const auto files = cache.files(kFolder);
    EXPECT_EQ(files.size(), 1);
    const std::string text = CacheFolder::read(files.at(0));
    return text.substr(text.find('\n') + 1);
  }

  CacheFolder cache;
};
NORM_TEST_ON(ConvolvedContest, NORM_CUDA);

TEST_P(ConvolvedContest, RunsTheFastestAndTimesItOnlyOnce) {
  const Case test = layer();
  const Op op = create(test);
  const Bytes first = checkedOutput(test, op);
  const std::string times = record(), kernels = normOpKernels(op.get());
  EXPECT_NE(times.find("library "), std::string::npos) << times;
  EXPECT_NE(times.find("fused,"), std::string::npos) << times;
  const std::string winner = times.substr(0, times.find(' '));
  EXPECT_NE(kernels.find(winner == "library" ? "cudnn" : '(' + winner.substr(6) + ')'),
            std::string::npos)
      << kernels << " after " << times;

  const auto written = last_write_time(cache.files(kFolder).at(0));
  EXPECT_TRUE(checkedOutput(test) == first);
  EXPECT_EQ(last_write_time(cache.files(kFolder).at(0)), written);
}

TEST_P(ConvolvedContest, EachShapeAndEachCardHasItsOwnRecord) {
  check(layer(19));
  check(layer(20));
  setOption("cuda.arch", normDeviceArch(context()) == 75 ? "86" : "75");
  check(layer(20));
  EXPECT_EQ(cache.files(kFolder).size(), 3);
}

TEST_P(ConvolvedContest, ADamagedRecordIsReplaced) {
  const Case test = layer();
  check(test);
  const auto file = cache.files(kFolder).at(0);
  resize_file(file, file_size(file) - 5);
  const std::string damaged = record();
  check(test);
  EXPECT_NE(record(), damaged);
}

TEST_P(ConvolvedContest, AnUnwritableCacheStillGivesOneAnswer) {
  cache.block(kFolder);
  const Case test = layer();
  EXPECT_TRUE(checkedOutput(test) == checkedOutput(test));
}

TEST_P(ConvolvedContest, WhatIsTooLargeToTimeIsFusedAndLeavesNoRecord) {
  // No GPU holds its 2 TB, and creating an op takes none of that.
  const NormTensor x = describe({1, 8, 1 << 13, 1 << 12, 1 << 12}, {NORM_F16, NORM_CHANNEL_LAST_8});
  const std::array inputs{describe({8, 8, 3, 3, 3}, {NORM_F16}), x};
  const NormOperands operands{sizeof operands, 2, inputs.data(), 1, &x};
  const NormFusedConvolutionDesc desc{.structSize = sizeof desc,
                                      .window = {.padBefore = {1, 1, 1}, .padAfter = {1, 1, 1}},
                                      .sourceCount = 1};
  NormOp *created = nullptr;
  requireOk(normCreateFusedConvolution(context(), &desc, &operands, &created));
  const Op op(created, normDestroyOp);
  EXPECT_NE(std::string(normOpKernels(created)).find("fused_convolution("), std::string::npos);
  EXPECT_TRUE(cache.files(kFolder).empty());
  check(layer());
}

TEST_P(ConvolvedContest, AForcedChoiceIsNotTimed) {
  setOption("cuda.convolution", "fused");
  check(layer());
  EXPECT_TRUE(cache.files(kFolder).empty());
}

} // namespace
} // namespace normtest
