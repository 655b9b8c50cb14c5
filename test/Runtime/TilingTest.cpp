// The fused convolution's tiler, by what the kernel assumes of it.
#include "Random.h"
#include "Target/ConvolutionTiling.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <map>

namespace normtest {
namespace {

using normtarget::ConvolutionShape;
using normtarget::ConvolutionTiling;

ConvolutionShape randomConvolutionShape(Random &random) {
  ConvolutionShape shape{.batch = random.integer(1, 3),
                         .output = {random.integer(1, 140)},
                         .elementBytes = random.oneIn(4) ? 1 : 2,
                         .transposed = random.oneIn(8)};
  for (int64_t axis = random.integer(0, 2); axis < 3; ++axis) {
    const int64_t taps = shape.transposed ? 2 : random.pick(Shape{1, 2, 3, 3, 3, 4, 5, 7, 9});
    shape.axes[axis] = {random.integer(1, 300), taps, shape.transposed || random.oneIn(4) ? 2 : 1,
                        !shape.transposed && random.oneIn(6) ? 2 : 1};
  }
  if (random.oneIn(3))
    shape.sources = {{{random.integer(1, shape.chunkChannels() / 2)}}};
  else
    for (int64_t left = random.integer(1, 2); left > 0; --left)
      shape.sources.push_back(
          random.oneIn(2)
              ? ConvolutionShape::Source{{shape.chunkChannels() * random.integer(1, 8)}, true}
              : ConvolutionShape::Source{{random.integer(5, 70)}});
  return shape;
}

void forEachTiling(const std::function<void(const ConvolutionShape &, const ConvolutionTiling &,
                                            const normtarget::Gpu &)> &body) {
  Random random;
  int seen = 0;
  for (int round = 0; round < 600 && !testing::Test::HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const ConvolutionShape shape = randomConvolutionShape(random);
    normtarget::Gpu gpu = normtarget::describeGpu(int(random.pick(Shape{75, 80, 86, 90, 90, 100})));
    gpu.multiprocessors = int(random.pick(Shape{16, 114, 132}));
    const std::vector<ConvolutionTiling> tilings = tileConvolution(gpu, shape);
    EXPECT_TRUE(std::ranges::is_sorted(tilings, {}, &ConvolutionTiling::microseconds));
    for (const ConvolutionTiling &tiling : tilings)
      body(shape, tiling, gpu), ++seen;
  }
  EXPECT_GT(seen, 500);
}

TEST(Tiling, FitsTheDeviceAndCoversTheOutput) {
  forEachTiling([](const auto &shape, const ConvolutionTiling &tiling, const auto &gpu) {
    EXPECT_LE(tiling.sharedBytes(), gpu.sharedPerBlock);
    EXPECT_LE(tiling.blocks(), gpu.multiprocessors);
    EXPECT_TRUE(tiling.ring >= 2 && tiling.ring <= normtarget::kMaxRing);
    EXPECT_LE(std::ssize(tiling.stages), normtarget::kMaxStages);
    EXPECT_LE(std::ssize(tiling.products), normtarget::kMaxProducts);
    EXPECT_GE(tiling.slices * tiling.variant.width, shape.output.channels);
    EXPECT_GE(tiling.tilesDown * tiling.tileRows, tiling.axes[1].positions);
    EXPECT_GE(tiling.tilesAcross * tiling.tileColumns, tiling.axes[2].positions);
    EXPECT_EQ(tiling.units, shape.batch * tiling.tilesDown * tiling.tilesAcross * tiling.stacks *
                                tiling.marchPlanes());
    EXPECT_GE(tiling.stacks * (tiling.tile == normtarget::Tile::Stack ? normtarget::kStackPlanes
                                                                      : tiling.marchPlanes()),
              tiling.axes[0].positions);
    // Every unit has a block, and every block a unit.
    EXPECT_GE(tiling.blocksPerSlice * tiling.unitsPerBlock, tiling.units);
    EXPECT_LT((tiling.blocksPerSlice - 1) * tiling.unitsPerBlock, tiling.units);
  });
}

TEST(Tiling, StagesAndPagesHoldWholeBatches) {
  int streamed = 0, sharingRows = 0;
  forEachTiling([&](const auto &, const ConvolutionTiling &tiling, const auto &gpu) {
    EXPECT_EQ(tiling.batch % tiling.rowTaps, 0);
    for (const normtarget::Stage &stage : tiling.stages)
      EXPECT_EQ(stage.products % tiling.batch, 0);
    const int productBytes = tiling.weightBytes / tiling.rounds / int(tiling.products.size());
    EXPECT_EQ(tiling.pageBytes % (tiling.batch * productBytes), 0);
    streamed += tiling.streamsFilter();
    if (tiling.usesWarpgroups) {
      for (const normtarget::Stage &stage : tiling.stages)
        EXPECT_LE(stage.products * productBytes, tiling.pageBytes);
    } else if (tiling.streamsFilter()) {
      EXPECT_LE(tiling.pageBytes, gpu.features.asynchronousCopies ? normtarget::kMaxPageBytes : 0);
    }
    sharingRows += tiling.rowTaps > 1;
    for (size_t index = 0; index < tiling.products.size(); ++index) {
      const auto &first = tiling.products[index - index % tiling.rowTaps];
      EXPECT_EQ(tiling.products[index].offset,
                first.offset + int(index % tiling.rowTaps) * tiling.rowPitch);
      EXPECT_EQ(tiling.products[index].toSecondChunk, first.toSecondChunk);
    }
  });
  EXPECT_GT(std::min(streamed, sharingRows), 20);
}

TEST(Tiling, EveryCardTakesWhatHopperDoes) {
  Random random;
  for (int round = 0; round < 2000; ++round) {
    const ConvolutionShape shape = randomConvolutionShape(random);
    if (tileConvolution(normtarget::measuredGpu(), shape).empty())
      continue;
    for (const int arch : {75, 80, 86, 100, 120})
      EXPECT_FALSE(tileConvolution(normtarget::describeGpu(arch), shape).empty())
          << "round " << round << " on sm_" << arch;
  }
}

/// A term of the tile's first output: march, row and column in the input, and the channel.
using Term = std::array<int64_t, 4>;

/// What the loader has put in one of a stage's chunks.
std::vector<Term> contentsOf(const ConvolutionShape &shape, const ConvolutionTiling &tiling,
                             const normtarget::Stage &stage, int round, int offset) {
  const int chunk = tiling.chunkPitch == 0 ? 0 : offset / tiling.chunkPitch;
  const int slot = offset - chunk * tiling.chunkPitch;
  EXPECT_LE((offset + 1) * normtarget::kChunkBytes, tiling.stageBytes);
  EXPECT_LT(slot + (tiling.tileRows - 1) * tiling.rowPitch + tiling.tileColumns - 1, tiling.slots);
  EXPECT_LE(slot % tiling.rowPitch + tiling.tileColumns, tiling.rowPitch);
  const int64_t row = slot / tiling.rowPitch * tiling.axes[1].stride + stage.rowPhase;
  const int64_t column = slot % tiling.rowPitch * tiling.axes[2].stride + stage.columnPhase;
  const int64_t channels = shape.sources[stage.source].channels;
  const int lanes = shape.chunkChannels();
  std::vector<Term> terms;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const int64_t pixel = shape.isNarrow() ? lane / (lanes / 2) : 0;
    const int64_t channel =
        shape.isNarrow()
            ? lane % (lanes / 2)
            : int64_t{stage.firstChunk + round * tiling.roundChunks[stage.source] + chunk} * lanes +
                  lane;
    if (channel < channels && !(chunk == 1 && pixel == 1))
      terms.push_back({stage.plane, row, column + pixel,
                       channel + (stage.source == 1 ? shape.sources[0].channels : 0)});
  }
  return terms;
}

std::map<Term, int> windowOf(const ConvolutionShape &shape, const ConvolutionTiling &tiling) {
  const auto &[march, rows, columns] = tiling.axes;
  std::map<Term, int> window;
  for (int64_t plane = 0; plane < march.taps / tiling.variant.marchTaps; ++plane)
    for (int64_t tap = 0; tap < rows.taps * columns.taps; ++tap)
      for (int64_t channel = 0; channel < shape.inputChannels(); ++channel)
        window[{plane * march.dilation, tap / columns.taps * rows.dilation,
                tap % columns.taps * columns.dilation, channel}] = 1;
  return window;
}

// Anything else would have a weight of zero, which a NaN passes through.
TEST(Tiling, ProductsReadTheWholeWindowOnceAndNothingElse) {
  forEachTiling([](const auto &shape, const ConvolutionTiling &tiling, const auto &) {
    std::map<Term, int> read;
    auto add = [&](const normtarget::Stage &stage, int offset) {
      for (int round = 0; round < tiling.parts * tiling.rounds; ++round)
        for (const Term &term : contentsOf(shape, tiling, stage, round, offset))
          ++read[term];
    };
    auto product = tiling.products.begin();
    for (const normtarget::Stage &stage : tiling.stages) {
      EXPECT_EQ(product - tiling.products.begin(), stage.firstProduct);
      for (int left = stage.products; left > 0; --left, ++product) {
        ASSERT_GE(product->toSecondChunk, 0);
        add(stage, product->offset);
        if (product->toSecondChunk > 0)
          add(stage, product->offset + product->toSecondChunk);
      }
    }
    EXPECT_TRUE(product == tiling.products.end());
    EXPECT_TRUE(read == windowOf(shape, tiling));
  });
}

TEST(Tiling, RefusesWhatTheKernelCannotNumberOrHold) {
  auto canTile = [](const std::array<ConvolutionShape::Axis, 3> &axes, int64_t channels) {
    return !tileConvolution(normtarget::measuredGpu(), {.axes = axes, .sources = {{{channels}}}})
                .empty();
  };
  const ConvolutionShape::Axis narrow{64, 3}, wide{1 << 20, 3};
  EXPECT_TRUE(canTile({{{}, narrow, narrow}}, 32));
  EXPECT_FALSE(canTile({wide, wide, wide}, 32));
  EXPECT_TRUE(canTile({{{}, narrow, narrow}}, 4096));
  EXPECT_FALSE(canTile({{{}, narrow, narrow}}, 40000));
}

} // namespace
} // namespace normtest
