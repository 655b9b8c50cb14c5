// Which kernel each card gets. The choice is made on the host, so these need no GPU.
#include "CUDA/Convolution/Contest.h"
#include "Core/Error.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <set>

namespace normrt::cuda {
namespace {

/// Of a square picture, padded to keep its size.
Convolution layer(int64_t channels, int64_t side, int64_t taps, int64_t groups = 1,
                  NormType type = NORM_F16) {
  const Tensor x(type, {1, channels, side, side}, NORM_CHANNEL_LAST_8);
  const WindowAxis axis{
      .inputSize = side, .outputSize = side, .taps = taps, .before = taps / 2, .after = taps / 2};
  return {.sources = {{{x}}},
          .filter = {Tensor(type, {channels, channels / groups, taps, taps})},
          .window = {.spatialRank = 2, .groups = groups, .axes = {{}, axis, axis}},
          .type = type,
          .layout = x.layout,
          .mayFuse = groups == 1,
          .epilogue = {.bias = Operand{Tensor(NORM_F32, {channels})}, .output = {x}}};
}

std::string chosen(const Convolution &convolution, int arch, const std::string &forced = "") {
  const auto offer = ConvolutionOffers(convolution, normtarget::describeGpu(arch)).choose(forced);
  return offer ? offer->name : "composed";
}

TEST(Families, FollowTheCardsFeatures) {
  for (const int arch : {75, 80, 86, 87, 89, 90, 100, 120, 121}) {
    SCOPED_TRACE(arch);
    EXPECT_EQ(chosen(layer(8, 1024, 7), arch), "fused,7,8,line");
    EXPECT_EQ(chosen(layer(8, 1024, 7, 1, NORM_BF16), arch),
              arch >= 80 ? "fused,7,8,line" : "composed");
    EXPECT_EQ(chosen(layer(32, 512, 3, 1, NORM_F32), arch), "composed");
    EXPECT_EQ(chosen(layer(96, 56, 5, 96, NORM_F32), arch), "depthwise");
    EXPECT_EQ(chosen(layer(96, 14, 1), arch), "pointwise");
    EXPECT_EQ(chosen(layer(96, 14, 1, 1, NORM_BF16), arch), arch >= 80 ? "pointwise" : "composed");
  }
}

TEST(Families, LeaveAWideProductAndAPlainConvolutionToTheLibrary) {
  EXPECT_EQ(chosen(layer(1024, 256, 1), 90), "composed");
  Convolution plain = layer(32, 512, 3);
  plain.mayFuse = false;
  EXPECT_EQ(chosen(plain, 90), "composed");
}

TEST(Families, DeclineTheStepsOfAnEpilogueThatTheyLack) {
  for (const Convolution &taken : {layer(32, 512, 3), layer(96, 56, 5, 96), layer(96, 14, 1)}) {
    EXPECT_NE(chosen(taken, 90), "composed");
    Convolution scaled = taken, summed = taken, quantised = taken;
    scaled.epilogue.scale = taken.epilogue.bias;
    summed.epilogue.residual = taken.output();
    NormTensor codes = taken.output().tensor;
    codes.type = NORM_I8;
    codes.scale = 1;
    quantised.epilogue.output.tensor = Tensor(codes);
    summed.epilogue.finalActivation = {NORM_TANH};
    for (const Convolution *declined : {&scaled, &summed, &quantised})
      EXPECT_EQ(chosen(*declined, 90), "composed");
  }
}

TEST(Families, AForcedChoiceIsTakenOrRefused) {
  const Convolution small = layer(32, 4, 3);
  EXPECT_EQ(chosen(small, 90, "fused,1,64,patch"), "fused,1,64,patch");
  EXPECT_EQ(chosen(layer(96, 14, 1), 90, "library"), "composed");
  EXPECT_THROW(chosen(layer(32, 4, 3, 1, NORM_BF16), 75, "fused"), Error);
  EXPECT_THROW(chosen(small, 90, "fused,9,8,line"), Error);
}

TEST(Families, TheComposedCallIsTimedAgainstAnyFusedOne) {
  for (const int arch : {75, 86, 90, 100}) {
    const normtarget::Gpu gpu = normtarget::describeGpu(arch);
    for (const Convolution &fusable : {layer(32, 512, 3), layer(256, 8, 3)}) {
      const Standings entrants = ConvolutionOffers(fusable, gpu).listEntrants();
      ASSERT_TRUE(entrants.size() >= 2 && entrants.size() <= 5) << toText(entrants);
      EXPECT_EQ(std::ranges::count(entrants, kComposed, &Standing::name), 1);
      EXPECT_EQ(chosen(fusable, arch, entrants[0].name), chosen(fusable, arch));
    }
    for (const Convolution &other : {layer(32, 512, 3, 1, NORM_F32), layer(96, 14, 1)})
      EXPECT_TRUE(ConvolutionOffers(other, gpu).listEntrants().empty());
  }
}

TEST(Families, LargeBatchesAreTimedOnTheSameFewSamples) {
  auto timed = [](int64_t batch) {
    Convolution call = layer(32, 512, 3);
    call.sources[0].tensor.tensor.sizes[0] = call.epilogue.output.tensor.sizes[0] = batch;
    return sampleToTime(call);
  };
  EXPECT_EQ(timed(3).output().tensor.sizes[0], 3);
  EXPECT_EQ(timed(100).sources[0].tensor.tensor.sizes[0], 8);
  EXPECT_EQ(describe(timed(100)), describe(timed(9)));
}

TEST(Families, ARecordsKeyTellsConvolutionsApart) {
  std::vector<Convolution> all(10, layer(32, 512, 3));
  all[1] = layer(32, 511, 3);
  all[2] = layer(32, 512, 3, 1, NORM_BF16);
  all[3].sources[0].coefficients = all[3].epilogue.bias;
  all[4].sources[0].upsampling = {1, 2, 2};
  all[5].padMode = NORM_PAD_REFLECT;
  all[6].window.axes[2].dilation = 2;
  all[7].epilogue.bias.reset();
  all[8].epilogue.activation.kind = NORM_SILU;
  all[9].window.transposed = true;
  std::set<std::string> keys;
  for (const Convolution &each : all)
    keys.insert(describe(each));
  EXPECT_EQ(keys.size(), all.size());
}

} // namespace
} // namespace normrt::cuda
