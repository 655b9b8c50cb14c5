// On CUDA each new problem times a dozen of cuDNN's engines, so each case here serves several ends.
#include "FusedTest.h"
#include "Reference.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace normtest {
namespace {

class FusedConvolution : public FusedTest {
protected:
  void checkEveryTiling(NormType type) {
    for (FusedLayer layer :
         std::vector<FusedLayer>{{{normalised(32)}, 32, {3, 3, 3}, {4, 17, 19}, 2},
                                 {{normalised(16)}, 40, {3, 3}, {7, 270}},
                                 {{normalised(8)}, 8, {7, 7}, {12, 33}},
                                 {{normalised(8)}, 8, {9, 9}, {12, 33}},
                                 {{normalised(8)}, 8, {7, 1, 3}, {9, 5, 18}},
                                 {{normalised(8)}, 8, {9, 3, 1}, {11, 18, 5}},
                                 {{linear(1, NORM_F32)}, 32, {3, 3, 3}, {4, 17, 19}},
                                 {{linear(3, NORM_F32)}, 32, {9, 9}, {12, 33}}}) {
      layer.hasStatistics = true;
      checkFusable(randomCase(random, layer, type));
    }
    if (!hasKernel(type))
      return;
    for (const std::string &tiling : tilings({"patch", "line"}, 64))
      expectCudaKernels({"fused_convolution(" + tiling + ")"});
    expectCudaKernels({"fused_convolution(3,32,patch,narrow)", "fused_convolution(9,8,line,narrow)",
                       "merge_statistics"});
  }
};
NORM_TEST_ON(FusedConvolution, NORM_CPU, NORM_CUDA);

class FusedConvolutionOptions : public FusedConvolution {};
NORM_TEST_ON(FusedConvolutionOptions, NORM_CUDA);

class FusedTile : public FusedConvolution {
  bool checksWarpLoop() const override { return true; }
};
NORM_TEST_ON(FusedTile, NORM_CUDA);

TEST_P(FusedTile, GoesRoundTheRingAndThroughThePages) {
  for (FusedLayer layer :
       std::vector<FusedLayer>{{{{24}, normalised(32)}, 8, {3, 3, 3}, {1, 3, 5}},
                               {{normalised(32)}, 8, {3, 3, 3}, {1, 3, 5}},
                               {{normalised(112)}, 8, {3, 3}, {1, 5}},
                               {{normalised(32)}, 8, {3, 3, 3}, {2, 5, 5}, 1, {2, 2, 2}},
                               {{normalised(8)}, 8, {7, 1}, {1, 5}},
                               {{normalised(8)}, 8, {9, 1}, {1, 5}},
                               {{linear(1, NORM_F32)}, 8, {3, 3, 3}, {1, 3, 5}}}) {
    layer.hasStatistics = true;
    checkFusable(randomCase(random, layer, NORM_F16));
  }
}

TEST_P(FusedTile, TakesEachStepOfTheGeneralKernel) {
  for (FusedLayer layer :
       std::vector<FusedLayer>{{{normalised(64, {NORM_SILU})}, 8, {3, 1, 3}, {2, 2, 3}},
                               {.sources = {normalised(32, {})},
                                .outputChannels = 8,
                                .taps = {3, 3},
                                .sizes = {2, 3},
                                .afterResidual = kRelu,
                                .afterSourceResidual = kVeryLeaky},
                               {.sources = {normalised(8)},
                                .outputChannels = 8,
                                .taps = {7, 1},
                                .sizes = {1, 5},
                                .mostPixelsInF16 = 5}}) {
    layer.hasStatistics = true;
    checkFusable(randomCase(random, layer, layer.mostPixelsInF16 > 0 ? NORM_F32 : NORM_F16));
  }
}

TEST_P(FusedConvolution, EveryTilingInF16) { checkEveryTiling(NORM_F16); }

TEST_P(FusedConvolution, EveryTilingInBf16) { checkEveryTiling(NORM_BF16); }

TEST_P(FusedConvolution, WindowShapes) {
  checkLayers({
      {.sources = {normalised(32)},
       .outputChannels = 32,
       .taps = {1, 3, 3},
       .sizes = {3, 18, 21},
       .hasStatistics = true},
      {.sources = {normalised(32)},
       .outputChannels = 64,
       .taps = {1, 1, 1},
       .sizes = {3, 11, 13},
       .batch = 2,
       .hasStatistics = true},
      {.sources = {{24}}, .outputChannels = 16, .taps = {1, 1}, .sizes = {17, 19}, .hasBias = true},
      {.sources = {normalised(16)},
       .outputChannels = 24,
       .taps = {5},
       .sizes = {531},
       .batch = 2,
       .hasStatistics = true},
      {.sources = {normalised(8)},
       .outputChannels = 8,
       .taps = {3, 3, 3},
       .sizes = {1, 1, 2},
       .hasStatistics = true},
  });
}

TEST_P(FusedConvolution, StridesAndDilations) {
  checkLayers({
      {.sources = {normalised(32)},
       .outputChannels = 64,
       .taps = {3, 3, 3},
       .sizes = {5, 34, 35},
       .strides = {2, 2, 2},
       .hasStatistics = true},
      {.sources = {normalised(16)},
       .outputChannels = 32,
       .taps = {3, 3, 3},
       .sizes = {4, 35, 18},
       .strides = {1, 2, 2},
       .hasStatistics = true},
      {.sources = {normalised(16, kRelu)},
       .outputChannels = 32,
       .taps = {3, 3},
       .sizes = {9, 530},
       .strides = {2, 2},
       .reflects = true},
      {.sources = {normalised(16)},
       .outputChannels = 16,
       .taps = {3, 3},
       .sizes = {19, 23},
       .dilations = {2, 3}},
      {.sources = {{16}},
       .outputChannels = 16,
       .taps = {3, 3, 3},
       .sizes = {7, 9, 20},
       .dilations = {2, 1, 1}},
  });
}

TEST_P(FusedConvolution, PaddingFollowsTheNorm) {
  checkLayers({
      {.sources = {normalised(16)},
       .outputChannels = 16,
       .taps = {3, 3, 3},
       .sizes = {5, 17, 18},
       .padBefore = {0, 2, 1},
       .padAfter = {2, 0, 3}},
      {.sources = {normalised(16)},
       .outputChannels = 16,
       .taps = {3, 3, 3},
       .sizes = {5, 18, 19},
       .padBefore = {0, 0, 0},
       .padAfter = {0, 0, 0}},
      {.sources = {normalised(16)},
       .outputChannels = 16,
       .taps = {3, 3, 3},
       .sizes = {3, 17, 18},
       .padBefore = {2, 0, 1},
       .padAfter = {1, 2, 0},
       .reflects = true},
      {.sources = {normalised(8)},
       .outputChannels = 8,
       .taps = {9, 9},
       .sizes = {5, 5},
       .reflects = true},
      {.sources = {normalised(8)},
       .outputChannels = 8,
       .taps = {1, 1},
       .sizes = {6, 7},
       .padBefore = {1, 0},
       .padAfter = {0, 2},
       .hasBias = true},
  });
}

TEST_P(FusedConvolution, UpsamplingAndConcat) {
  checkLayers({
      {.sources = {{32, kRelu, {2, 2}}},
       .outputChannels = 32,
       .taps = {3, 3},
       .sizes = {10, 262},
       .reflects = true,
       .hasStatistics = true},
      {.sources = {{32}, normalised(32)},
       .outputChannels = 32,
       .taps = {3, 3, 3},
       .sizes = {3, 17, 18},
       .batch = 2,
       .hasStatistics = true},
      {.sources = {{40, kVeryLeaky, {1, 2, 3}}, normalised(8, {})},
       .outputChannels = 16,
       .taps = {3, 3, 3},
       .sizes = {3, 18, 21},
       .batch = 2},
      {.sources = {{12}, {7, {}, {2, 2}}}, .outputChannels = 16, .taps = {3, 3}, .sizes = {18, 20}},
      {.sources = {{16, kVeryLeaky, {2, 2}}},
       .outputChannels = 16,
       .taps = {1, 1},
       .sizes = {18, 20}},
  });
}

TEST_P(FusedConvolution, ChannelCounts) {
  checkLayers({
      {.sources = {{5}},
       .outputChannels = 3,
       .taps = {3, 3},
       .sizes = {17, 18},
       .hasStatistics = true},
      {.sources = {normalised(24)},
       .outputChannels = 21,
       .taps = {3, 3, 3},
       .sizes = {3, 9, 18},
       .hasBias = true,
       .activation = {NORM_SIGMOID},
       .hasStatistics = true},
      {.sources = {{43}}, .outputChannels = 75, .taps = {3, 3}, .sizes = {9, 18}, .hasBias = true},
      {.sources = {{64}, normalised(64)},
       .outputChannels = 64,
       .taps = {3, 3, 3},
       .sizes = {3, 6, 18},
       .hasStatistics = true},
      {.sources = {normalised(128, kRelu)},
       .outputChannels = 128,
       .taps = {3, 3},
       .sizes = {5, 37},
       .reflects = true,
       .hasStatistics = true},
  });
}

TEST_P(FusedConvolution, FirstLayersReadLinearInput) {
  checkLayers({
      {.sources = {linear(1, NORM_F16)},
       .outputChannels = 32,
       .taps = {1, 3, 3},
       .sizes = {3, 17, 35},
       .batch = 2,
       .hasStatistics = true},
      {.sources = {linear(2, NORM_F32)},
       .outputChannels = 20,
       .taps = {3, 3, 3},
       .sizes = {5, 35, 33},
       .strides = {2, 2, 2}},
      {.sources = {linear(3, NORM_F32)},
       .outputChannels = 32,
       .taps = {9, 9},
       .sizes = {11, 263},
       .reflects = true,
       .hasStatistics = true},
      {.sources = {linear(3, NORM_F16)},
       .outputChannels = 16,
       .taps = {7, 7},
       .sizes = {21, 37},
       .strides = {2, 2},
       .hasBias = true,
       .activation = kRelu},
      {.sources = {linear(4, NORM_F32)},
       .outputChannels = 8,
       .taps = {1, 1},
       .sizes = {17, 19},
       .batch = 2},
  });
}

TEST_P(FusedConvolution, LastLayersWriteLinearOutput) {
  checkLayers({
      {.sources = {normalised(32)},
       .outputChannels = 3,
       .taps = {1, 1, 1},
       .sizes = {5, 9, 13},
       .batch = 2,
       .hasBias = true,
       .output = Format{}},
      {.sources = {normalised(32)},
       .outputChannels = 118,
       .taps = {1, 1, 1},
       .sizes = {4, 8, 12},
       .hasBias = true,
       .output = Format{}},
      {.sources = {normalised(32, kRelu)},
       .outputChannels = 3,
       .taps = {9, 9},
       .sizes = {11, 261},
       .reflects = true,
       .hasBias = true,
       .output = Format{}},
      {.sources = {normalised(16)},
       .outputChannels = 3,
       .taps = {7, 7},
       .sizes = {9, 20},
       .hasBias = true,
       .activation = {NORM_TANH},
       .output = Format{NORM_F16}},
  });
}

TEST_P(FusedConvolution, TransposedWithTheKernelEqualToTheStride) {
  checkLayers({
      {.sources = {normalised(64)},
       .outputChannels = 32,
       .taps = {2, 2, 2},
       .sizes = {3, 9, 18},
       .batch = 2,
       .strides = {2, 2, 2},
       .transposed = true,
       .hasBias = true},
      {.sources = {normalised(32)},
       .outputChannels = 24,
       .taps = {1, 2, 2},
       .sizes = {3, 17, 6},
       .strides = {1, 2, 2},
       .transposed = true,
       .hasBias = true},
      {.sources = {{20}},
       .outputChannels = 13,
       .taps = {2, 2},
       .sizes = {3, 259},
       .strides = {2, 2},
       .transposed = true,
       .activation = kVeryLeaky},
  });
}

TEST_P(FusedConvolution, ADepthOfOneKeepsItsTapsAndPadding) {
  checkLayers({
      {.sources = {normalised(32)},
       .outputChannels = 16,
       .taps = {2, 2, 2},
       .sizes = {1, 5, 20},
       .strides = {2, 2, 2},
       .transposed = true},
      {.sources = {normalised(16)},
       .outputChannels = 16,
       .taps = {1, 3, 3},
       .sizes = {1, 5, 20},
       .strides = {2, 1, 1},
       .padBefore = {1, 1, 1},
       .padAfter = {0, 1, 1},
       .hasBias = true},
  });
}

TEST_P(FusedConvolution, EveryActivation) {
  for (int32_t kind : kActivations) {
    if (!isGentle(kind))
      continue;
    FusedLayer layer{.sources = {normalised(16)},
                     .outputChannels = 12,
                     .taps = {3, 3},
                     .sizes = {17, 18},
                     .hasBias = true,
                     .activation = {kind, -0.3F},
                     .hasStatistics = true};
    checkFusable(randomCase(random, layer, NORM_F16));
    layer.sources[0].activation = {kind, 1.5F};
    checkEveryWay(randomCase(random, layer, NORM_F16));
  }
}

TEST_P(FusedConvolution, ABlockTakesSeveralTilesAndSamples) {
  checkLayers({
      {.sources = {normalised(8)},
       .outputChannels = 24,
       .taps = {3, 3, 3},
       .sizes = {25, 17, 18},
       .batch = 3,
       .hasStatistics = true},
      {.sources = {{8}, normalised(8)},
       .outputChannels = 8,
       .taps = {3, 3, 3},
       .sizes = {2, 17, 2},
       .batch = 301,
       .hasStatistics = true},
      {.sources = {normalised(8)},
       .outputChannels = 8,
       .taps = {9, 3},
       .sizes = {211, 20},
       .batch = 7,
       .reflects = true,
       .hasStatistics = true},
      {.sources = {linear(1, NORM_F32)},
       .outputChannels = 8,
       .taps = {3, 3},
       .sizes = {67, 258},
       .batch = 3,
       .hasStatistics = true},
  });
}

// Each slice is larger than a GeForce card's shared memory, and each block takes several marches.
TEST_P(FusedConvolution, AFilterThatStreams) {
  for (FusedLayer layer :
       std::vector<FusedLayer>{{{{24}, normalised(32)}, 8, {3, 3, 3}, {2, 2, 17}, 67},
                               {{normalised(112)}, 8, {3, 3}, {71, 5}, 4}}) {
    layer.hasStatistics = true;
    checkFusable(randomCase(random, layer, NORM_F16));
  }
  // Those of sm_80 and sm_100 have room for most.
  if (const int arch = normDeviceArch(context()); arch != 80 && arch != 100 && checksWarpLoop())
    expectCudaKernels({"fused_convolution(3,32,patch)_mma_streamed",
                       "fused_convolution(1,64,line)_mma_streamed"});
}

TEST_P(FusedConvolution, StatisticsOfGroups) {
  FusedLayer layer{.sources = {normalised(16)},
                   .outputChannels = 72,
                   .taps = {3, 3},
                   .sizes = {19, 21},
                   .batch = 2,
                   .hasBias = true,
                   .hasStatistics = true};
  for (int64_t groups : {1, 6, 72}) {
    layer.groups = groups;
    checkLayers({layer});
  }
}

TEST_P(FusedConvolution, StatisticsWithAMeanOfAHundredDeviationsAndAConstantChannel) {
  const FusedLayer layer{.sources = {{8}},
                         .outputChannels = 16,
                         .taps = {3, 3, 3},
                         .sizes = {23, 18, 33},
                         .batch = 2,
                         .reflects = true,
                         .hasBias = true,
                         .hasStatistics = true};
  // The mean comes from the bias, and then from the input, where no kernel can foresee it.
  for (bool isFromBias : {true, false})
    for (NormType type : kHalfTypes)
      checkFusable(randomCase(random, layer, type, [&](std::vector<Tensor> &inputs) {
        Array filter = inputs[0];
        const int64_t terms = countElements(filter.shape, 1);
        if (isFromBias) {
          inputs[1] = random.tensor(inputs[1].shape, {}, 100, 120);
        } else {
          filter = random.tensor(filter.shape, {}, 0.05, 0.1);
          inputs[2] = random.tensor(inputs[2].shape, inputs[2].format, 4.6, 7.8);
        }
        std::fill_n(filter.values.begin() + 5 * terms, terms, 0);
        inputs[0] = {filter, {type}};
      }));
}

TEST_P(FusedConvolution, ASourceWithAMeanOfAHundredDeviations) {
  const FusedLayer layer{{normalised(16)}, 16, {3, 3}, {17, 18}};
  for (NormType type : kHalfTypes)
    checkFusable(randomCase(random, layer, type, [&](std::vector<Tensor> &inputs) {
      inputs[1] = random.tensor(inputs[1].shape, inputs[1].format, 98.3, 101.7);
      inputs[2] = repeated(inputs[2].shape, {100.21, 0.97, 0.1});
    }));
}

TEST_P(FusedConvolution, NanStaysInItsSample) {
  for (const Source &source : {linear(3, NORM_F32), normalised(16)}) {
    const FusedLayer layer{
        .sources = {source}, .outputChannels = 16, .taps = {3, 3}, .sizes = {9, 21}, .batch = 3};
    checkFusable(randomCase(random, layer, NORM_F16, [&](std::vector<Tensor> &inputs) {
      Array x = inputs[1];
      const int64_t sample = countElements(x.shape, 1);
      std::fill_n(x.values.begin() + sample, sample, NAN);
      inputs[1] = {x, inputs[1].format};
    }));
  }
}

TEST_P(FusedConvolution, NanSpoilsOnlyTheWindowsThatHoldIt) {
  for (int64_t taps : {1, 2, 3, 4, 5, 6, 7, 9})
    for (int64_t stride : {1, 2}) {
      const FusedLayer layer{.sources = {linear(taps % 4 + 1, NORM_F32)},
                             .outputChannels = 8,
                             .taps = {3, taps},
                             .sizes = {9, 45},
                             .strides = {1, stride}};
      const Case test = randomCase(random, layer, NORM_F16, [&](std::vector<Tensor> &inputs) {
        Array x = inputs[1];
        // An even column and an odd one.
        x.values[2 * 45 + 16] = x.values[6 * 45 + 31] = NAN;
        inputs[1] = {x, inputs[1].format};
      });
      // cuDNN may pad its filter with zeros in the same way.
      const Op op = isCuda() ? tryForce(test, "fused") : create(test);
      ASSERT_TRUE(op) << normLastError();
      check(test, op);
    }
}

TEST_P(FusedConvolution, ReluTurnsMinusInfinityIntoZeroAndKeepsNan) {
  const FusedLayer layer{{normalised(16, kRelu)}, 16, {3, 3}, {17, 18}, 2};
  for (NormType type : kHalfTypes)
    checkFusable(randomCase(random, layer, type, [&](std::vector<Tensor> &inputs) {
      Array x = inputs[1];
      x.values[40] = -INFINITY;
      std::fill(x.values.begin() + std::ssize(x.values) / 2, x.values.end(), NAN);
      inputs[1] = {x, inputs[1].format};
      inputs[2] = repeated(inputs[2].shape, {0.2, 0.9, 0.1});
    }));
}

TEST_P(FusedConvolution, WhatTheKernelMayLeaveToTheLibrary) {
  const Format dirty{NORM_F16, NORM_CHANNEL_LAST_8}, unpadded{NORM_F16, NORM_CHANNEL_LAST};
  for (const FusedLayer &layer :
       std::vector<FusedLayer>{{.sources = {{.channels = 13, .format = dirty}},
                                .outputChannels = 5,
                                .taps = {3, 3},
                                .sizes = {9, 18},
                                .output = dirty},
                               {.sources = {{13, kVeryLeaky, {}, unpadded}},
                                .outputChannels = 5,
                                .taps = {3, 3},
                                .sizes = {9, 18},
                                .output = unpadded,
                                .hasStatistics = true},
                               {.sources = {linear(3, NORM_F32), normalised(3)},
                                .outputChannels = 5,
                                .taps = {3, 3},
                                .sizes = {9, 18},
                                .output = Format{},
                                .hasStatistics = true},
                               {.sources = {normalised(8)},
                                .outputChannels = 8,
                                .taps = {3, 3},
                                .sizes = {5, 6},
                                .strides = {2, 2},
                                .padBefore = {1, 0},
                                .padAfter = {0, 1},
                                .transposed = true,
                                .hasStatistics = true},
                               {.sources = {normalised(8)},
                                .outputChannels = 8,
                                .taps = {2, 2},
                                .sizes = {5, 6},
                                .strides = {2, 2},
                                .transposed = true,
                                .hasStatistics = true},
                               {.sources = {normalised(0), normalised(8)},
                                .outputChannels = 8,
                                .taps = {3},
                                .sizes = {9}}})
    checkEveryWay(randomCase(random, layer, NORM_F16));
}

TEST_P(FusedConvolution, AnEmptyBatch) {
  const Case some = randomCase(random, {{{8}}, 8, {3}, {9}}, NORM_F16);
  Case none = some;
  none.inputs[1] = {filled({0, 8, 9}, 0), some.inputs[1].format};
  none.expected = {{0, 8, 9}};
  check(none);
}

TEST_P(FusedConvolution, RandomShapes) {
  constexpr int kTrials = 24;
  int fused = 0;
  for (int trial = 0; trial < kTrials; ++trial)
    fused += checkEveryWay(randomCase(random, randomLayer(),
                                      hasKernel(NORM_BF16) || !isCuda() ? kHalfTypes[trial % 2]
                                                                        : NORM_F16)) > 0;
  EXPECT_TRUE(fused >= kTrials * 3 / 4 || !isCuda()) << "a tiling took only " << fused;
}

TEST_P(FusedConvolution, RandomTypesAndLayouts) {
  int accepted = 0;
  for (int trial = 0; trial < (isCuda() ? 10 : 30); ++trial) {
    FusedLayer layer = randomLayer();
    layer.outputChannels = random.integer(1, 12);
    layer.output = random.floatFormat();
    for (Source &source : layer.sources) {
      source.channels = random.integer(1, 12);
      source.format = random.floatFormat();
      if (source.activation)
        source.activation = random.activation();
    }
    accepted += checkEveryWay(randomCase(random, layer, random.pick(kFloatTypes)));
  }
  EXPECT_TRUE(accepted > 0 || !isCuda()) << "no tiling took any case";
}

TEST_P(FusedConvolutionOptions, ForcingTheKernelNeverFallsBack) {
  const FusedLayer layer{{normalised(8)}, 8, {3, 3}, {5, 6}};
  EXPECT_FALSE(tryForce(randomCase(random, layer, NORM_F32), "fused"));
  EXPECT_FALSE(tryForce(randomCase(random, layer, NORM_F16), "fused,9,8,line"));
  EXPECT_TRUE(runs(tryForce(randomCase(random, layer, NORM_F16), "fused"), "fused_convolution("));
}

TEST_P(FusedConvolutionOptions, LargeSampleOfMoreThanTwoBillionElements) {
  constexpr int64_t kDepth = 4100;
  const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
  const NormTensor x = describe({1, 8, kDepth, 256, 256}, format);
  auto level = [](int64_t plane) { return plane < 0 || plane == kDepth ? 0 : double(plane % 7); };
  std::map<double, Bytes> planes;
  for (int value = 0; value <= 18; ++value)
    planes[value] = Tensor(filled({1, 8, 256, 256}, value), format).bytes;
  const size_t planeBytes = planes[0].size();
  void *probe = nullptr;
  if (normAllocate(context(), 5 * kDepth * planeBytes, &probe) == NORM_OUT_OF_MEMORY)
    GTEST_SKIP() << normLastError();
  normFree(context(), probe);
  const Buffer input(context(), kDepth * planeBytes), output(context(), kDepth * planeBytes);
  auto write = [&](const Buffer &buffer, int64_t plane, double value) {
    requireOk(normCopyToDevice(context(), buffer.data() + plane * planeBytes, planes[value].data(),
                               planeBytes));
  };
  for (int64_t plane = 0; plane < kDepth; ++plane)
    write(input, plane, level(plane));

  const Tensor filter(filled({8, 8, 3, 1, 1}, 0.125), {NORM_F16});
  const std::array inputs{describe(filter.shape, filter.format), x};
  const std::array<const void *, 2> constants{filter.bytes.data(), nullptr};
  const NormOperands operands{sizeof operands, 2, inputs.data(), 1, &x, constants.data()};
  const NormFusedConvolutionDesc desc{
      .structSize = sizeof desc, .window = {.padBefore = {1}, .padAfter = {1}}, .sourceCount = 1};
  for (const char *choice : {"fused", "library"}) {
    setOption("cuda.convolution", choice);
    NormOp *created = nullptr;
    requireOk(normCreateFusedConvolution(context(), &desc, &operands, &created));
    const Op op(created, normDestroyOp);
    // Plane 4096 starts at element 2^31, and plane 2048 at that byte.
    const Shape checked{0, 1, 2047, 2048, 4095, 4096, 4097, kDepth - 1};
    for (int64_t plane : checked)
      write(output, plane, 0);
    const Buffer workspace(context(), normOpWorkspace(created));
    const std::vector<const void *> from{nullptr, input.data()};
    const std::vector<void *> to{output.data()};
    const NormBuffers buffers = describeBuffers(from, to, workspace, nullptr);
    requireOk(normOpRun(created, &buffers));
    for (int64_t plane : checked) {
      Bytes found(planeBytes);
      requireOk(
          normCopyToHost(context(), found.data(), output.data() + plane * planeBytes, planeBytes));
      EXPECT_TRUE(found == planes[level(plane - 1) + level(plane) + level(plane + 1)])
          << normOpKernels(created) << ", plane " << plane;
    }
  }
}

Array valuesOf(const Expected &expected) { return {expected.shape, expected.values}; }

void expectSame(const Expected &found, const Expected &wanted) {
  ASSERT_EQ(found.shape, wanted.shape);
  for (size_t index = 0; index < wanted.values.size(); ++index)
    ASSERT_NEAR(found.values[index], wanted.values[index], 1e-10);
}

TEST(FusedConvolutionReference, IsItsStepsOneAfterAnother) {
  Random random;
  const Array small = random.tensor({2, 3, 2, 3}), large = random.tensor({2, 2, 4, 9});
  const Array filter = random.tensor({5, 5, 3, 2}), bias = random.tensor({5});
  const Array joined =
      valuesOf(reference::concat(1, {valuesOf(reference::resize({}, small, {2, 3, 4, 9})), large}));
  const NormWindow unpadded{.strides = {1, 2}, .dilations = {2, 1}};
  NormFusedConvolutionDesc desc{.window = {{1, 2}, {2, 1}, {2, 0}, {1, 3}},
                                .activation = kVeryLeaky,
                                .sources = {{.upsampling = {2, 3}}}};
  for (int32_t mode : {NORM_PAD_REFLECT, NORM_PAD_CONSTANT}) {
    desc.padMode = mode;
    const Expected padded =
        reference::pad({.mode = mode, .before = {0, 0, 2}}, joined, {2, 5, 7, 12});
    expectSame(reference::fusedConvolution(desc, {small, large}, filter, &bias),
               reference::convolution({.window = unpadded, .activation = kVeryLeaky},
                                      valuesOf(padded), filter, &bias));
  }
  desc.transposed = 1;
  expectSame(
      reference::fusedConvolution(desc, {small, large}, filter, &bias),
      reference::convolution({.transposed = 1, .window = desc.window, .activation = kVeryLeaky},
                             joined, filter, &bias));
}

} // namespace
} // namespace normtest
