#include "Target/Gpu.h"

namespace normtarget {
namespace {

/// In the units of NVIDIA's data sheets. CUDA keeps 1 KB of a multiprocessor from sm_80 on.
constexpr Gpu card(int arch, int multiprocessors, int64_t sharedKilobytes, int64_t l2Megabytes,
                   double gigabytesPerSecond, double teraflops, Features features) {
  return {arch,
          multiprocessors,
          (sharedKilobytes - (arch >= 80 ? 1 : 0)) << 10,
          sharedKilobytes << 10,
          l2Megabytes << 20,
          gigabytesPerSecond * 1e3,
          teraflops / 2 * 1e6,
          features};
}

constexpr Features kAmpere{.wideProducts = true, .asynchronousCopies = true};
constexpr Features kHopper{
    .wideProducts = true, .asynchronousCopies = true, .clusters = true, .warpgroupProducts = true};
constexpr Features kBlackwell{.wideProducts = true, .asynchronousCopies = true, .clusters = true};

constexpr Gpu kH100 = card(90, 132, 228, 50, 3350, 989, kHopper);
constexpr Gpu kGpus[]{
    card(kOldestArch, 40, 64, 4, 320, 65, {}),        // T4
    card(80, 108, 164, 40, 2039, 312, kAmpere),       // A100 SXM
    card(86, 82, 100, 6, 936, 71, kAmpere),           // RTX 3090
    card(89, 128, 100, 72, 1008, 165, kAmpere),       // RTX 4090
    kH100,                                            // H100 SXM
    card(100, 148, 228, 126, 8000, 2250, kBlackwell), // B200
    card(120, 170, 100, 96, 1792, 210, kBlackwell),   // RTX 5090
};

} // namespace

Gpu describeGpu(int arch) {
  Gpu found = kGpus[0];
  for (const Gpu &gpu : kGpus)
    if (gpu.arch <= arch)
      found = gpu;
  // Code with wgmma runs on exactly one architecture.
  found.features.warpgroupProducts &= found.arch == arch;
  found.arch = arch;
  return found;
}

const Gpu &measuredGpu() { return kH100; }

} // namespace normtarget
