// Replaces operator new and posix_memalign, which gives the CPU's device memory, on every thread.
//
// oneDNN, cuDNN, cuBLAS and the driver are spared: they do not survive a failure in their own small
// allocations. Whoever asks for more than 1 GB is always refused.
#pragma once

#include "NormRuntime/NormRuntime.h"

#include <functional>
#include <optional>

namespace normtest {

enum class Shortage : uint8_t { Passing, Lasting };

struct StarvedCall {
  NormStatus status;
  /// Which allocation of the call failed first, if any did.
  std::optional<int64_t> failed;
};

/// Fails the first allocation from number `first` on that is not spared. `call` itself must not
/// allocate.
StarvedCall starve(int64_t first, Shortage shortage, const std::function<NormStatus()> &call);

} // namespace normtest
