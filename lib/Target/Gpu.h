// What the compiler and the runtime know of a GPU.
#pragma once

#include <cstdint>

namespace normtarget {

inline constexpr int kOldestArch = 75;

/// A kernel is chosen by these, and never by an architecture's number.
struct Features {
  /// Tensor cores that multiply bf16 and TensorFloat-32.
  bool wideProducts = false;
  /// cp.async.
  bool asynchronousCopies = false;
  bool clusters = false;
  /// wgmma.
  bool warpgroupProducts = false;
  bool cooperativeLaunch = true;

  /// Those that both have.
  Features operator&(const Features &other) const {
    return {wideProducts && other.wideProducts, asynchronousCopies && other.asynchronousCopies,
            clusters && other.clusters, warpgroupProducts && other.warpgroupProducts,
            cooperativeLaunch && other.cooperativeLaunch};
  }
};

struct Gpu {
  /// 90 for sm_90.
  int arch;
  int multiprocessors;
  int64_t sharedPerBlock, sharedPerMultiprocessor, l2Bytes;
  /// Peaks, of which each estimate takes its own share. Products are of f16, summed in f32.
  double bytesPerMicrosecond, productsPerMicrosecond;
  Features features;
};

/// A common card of this architecture, or else of the newest one before it.
Gpu describeGpu(int arch);

/// The card on which the estimates were fitted. Those for another are scaled from it.
const Gpu &measuredGpu();

} // namespace normtarget
