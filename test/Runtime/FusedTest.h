// Runs a fused convolution in every way that the runtime has for it.
#pragma once

#include "FusedLayer.h"
#include "Harness.h"
#include "Target/ConvolutionTiling.h"

#include <cstdlib>

namespace normtest {

using Source = FusedLayer::Source;

inline constexpr std::array<NormType, 2> kHalfTypes{NORM_F16, NORM_BF16};
inline constexpr NormActivation kRelu{NORM_RELU}, kVeryLeaky{NORM_LEAKY_RELU, 0.2F};

/// Each such as "3,32,patch".
inline std::vector<std::string> tilings(const std::vector<const char *> &tiles, int mostWidth) {
  std::vector<std::string> all;
  for (auto [taps, width] : normtarget::kVariants)
    for (const char *tile : tiles)
      if (width <= mostWidth)
        all.push_back(std::to_string(taps) + "," + std::to_string(width) + "," + tile);
  return all;
}

class FusedTest : public ProductTest {
protected:
  /// racecheck faults in calls that use some of cuDNN's kernels for Hopper. It also follows each
  /// byte that mma.sync's loop reads, which takes minutes for more than a few blocks.
  static bool isUnderRacecheck() { return std::getenv("NORM_TEST_UNDER_RACECHECK") != nullptr; }
  virtual bool checksWarpLoop() const { return !isUnderRacecheck(); }

  void SetUp() override {
    ProductTest::SetUp();
    if (!IsSkipped() && isCuda() && normDeviceArch(context()) != 90 && !checksWarpLoop())
      GTEST_SKIP() << "too large for racecheck";
  }

  /// sm_75 does not multiply bf16.
  bool hasKernel(NormType type) const {
    return normDeviceArch(context()) >= (type == NORM_BF16 ? 80 : 75);
  }
  bool hasKernel(const Case &test) const { return hasKernel(test.inputs[0].format.type); }

  Op tryForce(const Case &test, const std::string &choice) {
    setOption("cuda.convolution", choice);
    Op op = tryCreate(test);
    setOption("cuda.convolution", "");
    return op;
  }

  static bool runs(const Op &op, const std::string &kernel) {
    return op && std::string(normOpKernels(op.get())).find(kernel) != std::string::npos;
  }

  void checkDefaultAndComposed(const Case &test) {
    check(test);
    if (!isCuda())
      return;
    const Op composed = tryForce(test, "library");
    ASSERT_TRUE(runs(composed, "cudnn")) << toString(test) << ": " << normLastError();
    check(test, composed);
  }

  /// Returns how many tilings took the case.
  int checkEveryWay(const Case &test) {
    if (!isUnderRacecheck())
      checkDefaultAndComposed(test);
    if (!hasKernel(test))
      return 0;
    const int accepted = checkTilings(test);
    // So that one GPU tests both product loops.
    if (normDeviceArch(context()) == 90 && checksWarpLoop()) {
      setOption("cuda.arch", "86");
      EXPECT_TRUE(checkTilings(test) > 0 || accepted == 0) << "only wgmma takes " << toString(test);
      setOption("cuda.arch", "");
    }
    return accepted;
  }

  int checkTilings(const Case &test) {
    int accepted = 0;
    for (const std::string &tiling :
         tilings({"patch", "line", "stack", "patch,split", "line,split", "stack,split"},
                 normtarget::kMaxWidth))
      if (const Op op = tryForce(test, "fused," + tiling)) {
        EXPECT_TRUE(runs(op, "fused_convolution(" + tiling)) << toString(test) << " by " << tiling;
        check(test, op);
        ++accepted;
      }
    return accepted;
  }

  void checkFusable(const Case &test) {
    EXPECT_TRUE(checkEveryWay(test) > 0 || !hasKernel(test))
        << "no tiling takes " << toString(test);
  }

  /// In both types.
  void checkLayers(const std::vector<FusedLayer> &layers) {
    for (const FusedLayer &layer : layers)
      for (NormType type : kHalfTypes)
        checkFusable(randomCase(random, layer, type));
  }

  /// Mostly of the kind that the hand-written kernel takes.
  /// Returns an upsampling that the sizes allow.
  Shape addRandomAxes(FusedLayer &layer, int64_t rank) {
    Shape upsampling;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t taps =
          layer.transposed ? random.integer(1, 2) : random.pick(Shape{1, 2, 3, 3, 3});
      const int64_t longest = rank == 1 ? 300 : rank == 2 ? 24 : axis == 0 ? 3 : 12;
      upsampling.push_back(random.oneIn(4) ? 2 : 1);
      layer.taps.push_back(taps);
      layer.sizes.push_back(random.integer(3, longest + 6) * upsampling.back());
      layer.strides.push_back(layer.transposed ? taps : random.pick(Shape{1, 1, 1, 2}));
      layer.padBefore.push_back(layer.transposed ? 0 : random.integer(0, taps - 1));
      layer.padAfter.push_back(layer.transposed ? 0 : random.integer(0, taps - 1));
    }
    return upsampling;
  }

  FusedLayer randomLayer() {
    FusedLayer layer{.outputChannels = random.integer(1, 72), .batch = random.integer(1, 3)};
    const int64_t rank = random.pick(Shape{1, 2, 2, 3, 3, 3});
    layer.transposed = random.oneIn(6);
    const Shape upsampling = addRandomAxes(layer, rank);
    for (int64_t left = random.integer(1, 2); left > 0; --left) {
      Source source = random.oneIn(2) ? normalised(8 * random.integer(1, 3), kVeryLeaky)
                                      : Source{random.integer(5, 24)};
      source.upsampling = random.oneIn(2) ? upsampling : Shape{};
      layer.sources.push_back(source);
    }
    if (random.oneIn(5))
      layer.sources = {linear(random.integer(1, 4), random.pick(kFloatTypes))};
    if (random.oneIn(5))
      layer.output = Format{random.pick(kFloatTypes)};
    layer.reflects = !layer.transposed && random.oneIn(2);
    layer.hasBias = random.oneIn(2);
    layer.activation = random.oneIn(2) ? random.activation() : NormActivation{};
    layer.hasStatistics = !layer.transposed && !layer.output && !random.oneIn(3);
    layer.hasConstantWeights = !random.oneIn(4);
    layer.findsExtremes = layer.outputChannels % 2 == 0;
    return layer;
  }
};

} // namespace normtest
