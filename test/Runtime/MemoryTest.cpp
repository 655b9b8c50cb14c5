// Nothing piles up in a program that runs for long.
#include "FrozenModel.h"
#include "NormRuntime/NormScan.h"

#include <fstream>
#include <malloc.h>
#include <unistd.h>

namespace normtest {
namespace {

/// In MB. Generated code is resident without being on the heap.
struct Usage {
  double heap, resident, device;
};

class Memory : public DeviceTest {
protected:
  Usage measure() const {
    constexpr double kMegabyte = 1 << 20;
    malloc_trim(0);
    // glibc 2.28 has no mallinfo2, and the heap stays far below the 2 GB that this one counts.
    const struct mallinfo heap = mallinfo();
    double pages = 0, residentPages = 0;
    std::ifstream("/proc/self/statm") >> pages >> residentPages;
    size_t available = 0;
    if (isCuda())
      requireOk(normAvailableMemory(context(), &available));
    return {double(heap.uordblks + heap.hblkhd) / kMegabyte,
            residentPages * getpagesize() / kMegabyte, -double(available) / kMegabyte};
  }

  static int64_t countOpenFiles() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  }
};
NORM_TEST_ON(Memory, NORM_CPU, NORM_CUDA);

// On CUDA, other programs on the GPU disturb this.
TEST_P(Memory, StaysFlatOverALargeNumberOfShapes) {
  constexpr int kRunsPerShape = 10, kCounts = 100;
  // After the first shapes the heap's fragmentation has settled, and cuDNN and cuBLAS have loaded
  // their kernels.
  constexpr int kFilling = 1200, kShapes = kFilling + 1000;
  const Model model = loadModel();
  Usage settled{};
  for (int index = 0; index < kShapes; ++index) {
    if (index == kFilling)
      settled = measure();
    // Large and small alternate, so that the plans in the cache stay alike in size.
    const int image = index * 389 % kShapes, count = index * kCounts / kShapes * 37 % kCounts;
    const ModelLaunch launch(context(), model.get(),
                             randomInputs(random, {1, 4, 4 + image / 40, 4 + image % 40},
                                          {1 + count, 2, 1 + index % 3, 8}));
    const NormBuffers buffers = launch.buffers();
    for (int run = 0; run < (index < kFilling ? 1 : kRunsPerShape); ++run)
      requireOk(normPlanRun(launch.plan(), &buffers));
  }
  const Usage last = measure();
  std::cout << "MB more: heap " << last.heap - settled.heap << ", resident "
            << last.resident - settled.resident << ", device " << last.device - settled.device
            << '\n';
  EXPECT_LT(last.heap - settled.heap, 4);
  EXPECT_LT(last.resident - settled.resident, 8);
  EXPECT_LT(last.device - settled.device, 8);
  EXPECT_TRUE(givesFrozenResults(context(), model.get()));
}

TEST_P(Memory, AHeldPlanOutlastsTheCache) {
  const Model model = loadModel();
  const Example &example = frozenExample();
  const ModelLaunch held(context(), model.get(), example.inputs);
  for (int count = 4; count < 44; ++count)
    prepare(context(), model.get(),
            randomInputs(random, example.inputs[0].shape, {count, 2, 1, 8}));
  EXPECT_TRUE(areClose(held.run(), example.results));
  EXPECT_EQ(prepare(context(), model.get(), example.inputs).get(), held.plan());
}

// Each loaded model has one open file.
TEST_P(Memory, AContextLetsGoOfDestroyedModels) {
  ASSERT_TRUE(givesFrozenResults(context(), loadModel().get()));
  const int64_t files = countOpenFiles();
  for (int round = 0; round < 5; ++round)
    ASSERT_TRUE(givesFrozenResults(context(), loadModel().get()));
  EXPECT_EQ(countOpenFiles(), files);
}

} // namespace
} // namespace normtest
