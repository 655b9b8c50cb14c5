// What only the general form of the fused kernel does: wide and small layers, residuals, and f32.
#include "FusedTest.h"

#include <cmath>

namespace normtest {
namespace {

constexpr NormActivation kSilu{NORM_SILU}, kNone{};
constexpr int64_t kAnyPixels = 1 << 30;

class GeneralConvolution : public FusedTest {
protected:
  void checkIn(NormType type, const std::vector<FusedLayer> &layers) {
    for (FusedLayer layer : layers) {
      layer.mostPixelsInF16 = type == NORM_F32 ? kAnyPixels : 0;
      checkFusable(randomCase(random, layer, type));
    }
  }

  bool hasWarpgroups() const { return normDeviceArch(context()) == 90; }
};
NORM_TEST_ON(GeneralConvolution, NORM_CPU, NORM_CUDA);

TEST_P(GeneralConvolution, AnyNumberOfChannels) {
  checkIn(NORM_F16, {{.sources = {normalised(320)},
                      .outputChannels = 136,
                      .taps = {3, 3},
                      .sizes = {5, 19},
                      .batch = 2,
                      .reflects = true,
                      .hasStatistics = true},
                     {.sources = {{128}, normalised(64)},
                      .outputChannels = 40,
                      .taps = {3, 3, 3},
                      .sizes = {3, 4, 17},
                      .hasBias = true,
                      .hasStatistics = true},
                     {.sources = {{203}},
                      .outputChannels = 69,
                      .taps = {3, 3, 3},
                      .sizes = {3, 5, 7},
                      .strides = {2, 2, 2},
                      .hasBias = true,
                      .activation = kRelu},
                     {.sources = {normalised(96)},
                      .outputChannels = 24,
                      .taps = {2, 2, 2},
                      .sizes = {5, 3, 9},
                      .strides = {2, 2, 2},
                      .transposed = true,
                      .hasBias = true}});
  if (hasWarpgroups())
    expectCudaKernels({"fused_convolution(1,128,patch)_general_streamed",
                       "fused_convolution(3,32,patch)_general_streamed",
                       "fused_convolution(1,128,stack)"});
}

TEST_P(GeneralConvolution, TransposedWithTapsThatOverlapOrAreCut) {
  checkIn(NORM_F16, {{.sources = {normalised(64, kRelu)},
                      .outputChannels = 40,
                      .taps = {3, 3},
                      .sizes = {9, 11},
                      .batch = 2,
                      .strides = {2, 2},
                      .padBefore = {1, 1},
                      .padAfter = {0, 0},
                      .transposed = true,
                      .hasStatistics = true},
                     {.sources = {{24}, normalised(8)},
                      .outputChannels = 3,
                      .taps = {4, 4},
                      .sizes = {5, 18},
                      .strides = {2, 2},
                      .padBefore = {1, 1},
                      .padAfter = {1, 1},
                      .transposed = true,
                      .hasBias = true},
                     {.sources = {normalised(16)},
                      .outputChannels = 16,
                      .taps = {3, 2, 3},
                      .sizes = {3, 4, 5},
                      .strides = {2, 3, 1},
                      .dilations = {1, 1, 2},
                      .padBefore = {0, 2, 1},
                      .padAfter = {1, 0, 3},
                      .transposed = true,
                      .findsExtremes = true}});
}

TEST_P(GeneralConvolution, FindsTheExtremesOfEachSample) {
  checkIn(NORM_F16, {{.sources = {linear(1, NORM_F32)},
                      .outputChannels = 32,
                      .taps = {3, 3, 3},
                      .sizes = {9, 16, 35},
                      .batch = 3,
                      .hasStatistics = true,
                      .findsExtremes = true},
                     {.sources = {normalised(64)},
                      .outputChannels = 20,
                      .taps = {2, 2, 2},
                      .sizes = {3, 9, 18},
                      .batch = 2,
                      .strides = {2, 2, 2},
                      .transposed = true,
                      .hasBias = true,
                      .findsExtremes = true},
                     {.sources = {normalised(16, kNone)},
                      .outputChannels = 72,
                      .taps = {3, 3},
                      .sizes = {17, 5},
                      .activation = kRelu,
                      .afterSourceResidual = kRelu,
                      .findsExtremes = true}});
  // A NaN in one pixel must not be lost between the threads.
  checkFusable(randomCase(random,
                          {.sources = {{16}},
                           .outputChannels = 32,
                           .taps = {1, 1},
                           .sizes = {20, 21},
                           .batch = 2,
                           .findsExtremes = true},
                          NORM_F16, [](std::vector<Tensor> &inputs) {
                            Array x = inputs[1];
                            x.values[77] = NAN;
                            inputs[1] = {x, inputs[1].format};
                          }));
  expectCudaKernels({"merge_extremes"});
}

// Each block takes several tiles and samples, and so goes round its pages many times.
TEST_P(GeneralConvolution, ManyTilesOfAWideLayer) {
  checkIn(NORM_F16, {{.sources = {normalised(96, kSilu)},
                      .outputChannels = 72,
                      .taps = {3, 3},
                      .sizes = {2, 3},
                      .batch = 301,
                      .hasStatistics = true,
                      .afterResidual = kNone}});
}

TEST_P(GeneralConvolution, SmallLevelsAreStackedAndSplit) {
  FusedLayer layer{.sources = {normalised(128)},
                   .outputChannels = 37,
                   .taps = {3, 3, 3},
                   .sizes = {6, 9, 5},
                   .batch = 2,
                   .hasBias = true,
                   .hasStatistics = true};
  checkLayers({layer});
  checkIn(NORM_F16, {{.sources = {{64}},
                      .outputChannels = 8,
                      .taps = {1, 3},
                      .sizes = {47, 45},
                      .hasStatistics = true}});
  layer.outputChannels = 40;
  layer.groups = 5;
  layer.activation = kVeryLeaky;
  layer.afterResidual = kRelu;
  layer.sizes = {2, 2, 2};
  checkIn(NORM_F16, {layer});
  checkIn(NORM_F32, {layer});
  expectCudaKernels({"fused_convolution(1,64,stack)", "fused_convolution(1,32,stack,split",
                     "fused_convolution(1,64,patch,split", "add_parts"});
}

TEST_P(GeneralConvolution, SiluAfterTheNorm) {
  checkLayers({{.sources = {normalised(40, kSilu), normalised(8)},
                .outputChannels = 24,
                .taps = {3, 3},
                .sizes = {18, 21},
                .batch = 2,
                .hasStatistics = true,
                .groups = 4}});
  checkIn(NORM_F16, {{.sources = {normalised(32, kSilu)},
                      .outputChannels = 3,
                      .taps = {7, 7},
                      .sizes = {9, 35},
                      .hasBias = true,
                      .output = Format{}}});
}

TEST_P(GeneralConvolution, TheEpilogueAddsAResidual) {
  FusedLayer layer{.sources = {normalised(16)},
                   .outputChannels = 21,
                   .taps = {3, 3, 3},
                   .sizes = {5, 17, 6},
                   .batch = 2,
                   .hasBias = true,
                   .hasStatistics = true,
                   .afterResidual = kVeryLeaky};
  checkLayers({layer});
  layer.activation = kRelu;
  layer.sizes = {3, 4, 5};
  for (const Format &output : {Format{}, Format{NORM_F16}, Format{NORM_F32, NORM_CHANNEL_LAST_8}}) {
    layer.output = output;
    checkIn(NORM_F16, {layer});
  }
}

TEST_P(GeneralConvolution, TheLoaderAddsAResidualAndStoresEachSum) {
  FusedLayer layer{.sources = {normalised(64, kNone)},
                   .outputChannels = 72,
                   .taps = {3, 3, 3},
                   .sizes = {5, 17, 3},
                   .batch = 2,
                   .hasStatistics = true,
                   .afterSourceResidual = kVeryLeaky};
  checkLayers({layer});
  checkIn(NORM_F16, {{.sources = {normalised(40, kNone)},
                      .outputChannels = 8,
                      .taps = {3, 3},
                      .sizes = {150, 19},
                      .reflects = true,
                      .afterSourceResidual = kNone},
                     {.sources = {normalised(8, kNone)},
                      .outputChannels = 8,
                      .taps = {3, 2},
                      .sizes = {9, 270},
                      .dilations = {2, 1},
                      .padBefore = {4, 0},
                      .padAfter = {0, 1},
                      .afterSourceResidual = kSilu},
                     {.sources = {normalised(8, kNone)},
                      .outputChannels = 8,
                      .taps = {1, 1},
                      .sizes = {21, 13},
                      .afterSourceResidual = kRelu}});
}

TEST_P(GeneralConvolution, ASumThatTheLoaderCannotStoreIsStoredFirst) {
  const FusedLayer fusable{.sources = {normalised(16, kNone)},
                           .outputChannels = 8,
                           .taps = {3, 3},
                           .sizes = {8, 10},
                           .afterSourceResidual = kRelu};
  std::vector<FusedLayer> layers(6, fusable);
  layers[0].strides = {2, 2};
  layers[1].sources[0].upsampling = {2, 2};
  layers[2].sources[0].activation = kRelu;
  layers[3].afterSourceResidual = {NORM_TANH};
  layers[4].sources[0].format = Format{};
  layers[5].sources[0].format = {
      .type = NORM_F16, .layout = NORM_CHANNEL_LAST, .channelsBefore = 8};
  for (const FusedLayer &layer : layers)
    checkEveryWay(randomCase(random, layer, NORM_F16));
}

TEST_P(GeneralConvolution, F32MultipliesInF16) {
  checkIn(NORM_F32, {{.sources = {{13}, normalised(40)},
                      .outputChannels = 21,
                      .taps = {3, 3, 3},
                      .sizes = {5, 17, 6},
                      .batch = 2,
                      .hasStatistics = true},
                     {.sources = {{64, kSilu, {2, 2}}},
                      .outputChannels = 72,
                      .taps = {3, 3},
                      .sizes = {6, 22},
                      .hasBias = true,
                      .afterResidual = kNone},
                     {.sources = {normalised(32, kRelu)},
                      .outputChannels = 3,
                      .taps = {9, 9},
                      .sizes = {12, 33},
                      .reflects = true,
                      .hasBias = true,
                      .output = Format{}},
                     {.sources = {normalised(16)},
                      .outputChannels = 16,
                      .taps = {2, 2, 2},
                      .sizes = {3, 5, 9},
                      .strides = {2, 2, 2},
                      .transposed = true}});
}

TEST_P(GeneralConvolution, F32KeepsItsRangeWithMorePixelsThanPromised) {
  const FusedLayer layer{.sources = {{8}},
                         .outputChannels = 8,
                         .taps = {3, 3},
                         .sizes = {5, 6},
                         .mostPixelsInF16 = 29};
  const Case test = randomCase(random, layer, NORM_F32, [&](std::vector<Tensor> &inputs) {
    inputs[1] = random.tensor(inputs[1].shape, inputs[1].format, -1e6, 1e6);
  });
  EXPECT_EQ(checkEveryWay(test), 0);
}

TEST_P(GeneralConvolution, StatisticsWithAMeanOfAHundredDeviationsAndAConstantChannel) {
  const FusedLayer layer{.sources = {normalised(64, kSilu)},
                         .outputChannels = 16,
                         .taps = {3, 1, 3},
                         .sizes = {7, 10, 19},
                         .batch = 2,
                         .hasBias = true,
                         .hasStatistics = true};
  checkFusable(randomCase(random, layer, NORM_F16, [&](std::vector<Tensor> &inputs) {
    Array filter = inputs[0];
    const int64_t terms = countElements(filter.shape, 1);
    std::fill_n(filter.values.begin() + 5 * terms, terms, 0);
    inputs[0] = {filter, {NORM_F16}};
    inputs[1] = random.tensor(inputs[1].shape, {}, 100, 120);
  }));
}

TEST_P(GeneralConvolution, RandomShapes) {
  constexpr int kTrials = 12;
  int fused = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    FusedLayer layer = randomLayer();
    const NormType type = trial % 3 == 0 ? NORM_F32 : NORM_F16;
    layer.mostPixelsInF16 = kAnyPixels;
    layer.activation = random.oneIn(2) ? kVeryLeaky : kNone;
    layer.afterResidual = random.oneIn(2) ? kRelu : kNone;
    if (type == NORM_F16 && random.oneIn(2))
      layer.sources[0] = normalised(32 * random.integer(1, 3), kSilu);
    fused += checkEveryWay(randomCase(random, layer, type)) > 0;
  }
  EXPECT_TRUE(fused >= kTrials * 3 / 4 || !isCuda()) << "a tiling took only " << fused;
}

} // namespace
} // namespace normtest
