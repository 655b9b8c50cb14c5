// The host's side of timing a convolution: who enters, who wins, and the record of it.
#include "CUDA/Convolution/Standings.h"
#include "CUDA/Imitation.h"
#include "CUDA/TuningCache.h"
#include "CacheFolder.h"
#include "Core/Error.h"

#include <gtest/gtest.h>

namespace normrt::cuda {
namespace {

using normtest::CacheFolder;

const Standings &entrants() {
  static const Standings all{{"fused,3,32,patch", 300}, {kComposed, 700}};
  return all;
}

std::string ranked(Standings timed) {
  rank(timed);
  return toText(timed);
}

TEST(Standings, TheFavouriteLosesOnlyByMoreThanNoise) {
  EXPECT_EQ(ranked({{"a", 100}, {"b", 99}, {"c", 200}}), "a 100.0 b 99.0 c 200.0");
  EXPECT_EQ(ranked({{"a", 100}, {"b", 97}, {"c", 50}}), "c 50.0 b 97.0 a 100.0");
}

TEST(Standings, AreReadOnlyIfWholeAndWonByAnEntrant) {
  const std::string text = "library 12.5 fused,3,32,patch 20.0";
  EXPECT_EQ(toText(fromText(text, entrants())), text);
  for (const char *other : {"", "library", "library 12.5 fused", "library x", "fused,9,9 1.0"})
    EXPECT_TRUE(fromText(other, entrants()).empty()) << other;
}

TEST(TuningCache, RecallsByKeyAndFolder) {
  const CacheFolder cache;
  keepRecord("one", "a key", "library 1.0");
  EXPECT_EQ(recallRecord("one", "a key"), "library 1.0");
  EXPECT_FALSE(recallRecord("one", "another key"));
  EXPECT_FALSE(recallRecord("two", "a key"));
  EXPECT_EQ(cache.files("one").size(), 1);
}

// Of so many, about seven pairs want the same first file.
TEST(TuningCache, KeysThatCollideAreBothKept) {
  const CacheFolder cache;
  for (int key = 0; key < 1000; ++key)
    keepRecord("one", join("key ", key), join(key));
  for (int key = 0; key < 1000; ++key)
    EXPECT_EQ(recallRecord("one", join("key ", key)), join(key));
}

TEST(TuningCache, NoDamageGivesAnotherRecord) {
  const CacheFolder cache;
  keepRecord("one", "a key", "library 1.0");
  const auto file = cache.files("one").at(0);
  const std::string whole = CacheFolder::read(file);
  for (size_t index = 0; index + 1 < whole.size(); ++index) {
    std::string changed = whole;
    changed[index] ^= 1;
    for (const std::string &damaged : {changed, whole.substr(0, index)}) {
      std::ofstream(file) << damaged;
      EXPECT_FALSE(recallRecord("one", "a key")) << damaged;
    }
  }
  keepRecord("one", "a key", "library 2.0");
  EXPECT_EQ(recallRecord("one", "a key"), "library 2.0");
}

TEST(TuningCache, AProcessRemembersWhatItCannotWrite) {
  const CacheFolder cache;
  cache.block("one");
  keepRecord("one", "a key", "library 1.0");
  EXPECT_EQ(recallRecord("one", "a key"), "library 1.0");

  keepRecord("two", "a key", "library 1.0");
  const auto file = cache.files("two").at(0);
  std::filesystem::remove(file);
  std::filesystem::create_directory(file);
  EXPECT_FALSE(recallRecord("two", "a key"));
  keepRecord("two", "a key", "library 2.0");
  EXPECT_EQ(recallRecord("two", "a key"), "library 2.0");
  EXPECT_EQ(cache.files("two").size(), 1) << "a draft was left";
}

TEST(Imitation, OnlyEverTakesAway) {
  for (const int own : {75, 80, 86, 90, 100, 120})
    for (const int other : {75, 80, 86, 90, 100, 120}) {
      const auto gpu = normtarget::describeGpu(own), card = normtarget::describeGpu(other);
      const auto limited = imitate(gpu, "sm_" + std::to_string(other), "the test");
      EXPECT_EQ(limited.arch, other);
      EXPECT_EQ(limited.sharedPerBlock, std::min(gpu.sharedPerBlock, card.sharedPerBlock));
      EXPECT_EQ(limited.features.warpgroupProducts, own == 90 && other == 90);
      EXPECT_EQ(limited.features.asynchronousCopies, own >= 80);
      EXPECT_EQ(limited.multiprocessors, gpu.multiprocessors);
    }
  EXPECT_THROW(imitate(normtarget::measuredGpu(), "70", "the test"), Error);
  EXPECT_THROW(imitate(normtarget::measuredGpu(), "turing", "the test"), Error);
}

} // namespace
} // namespace normrt::cuda
