#pragma once

#include <cstdint>

namespace normrt::cpu {

/// Calls `body(task)` for each task, on OpenMP's threads, which oneDNN uses too. Kernels cut their
/// work by shape alone, so that their results do not depend on the number of threads.
template <class Body> void parallelFor(int64_t tasks, int64_t elementsPerTask, Body body) {
  constexpr int64_t kElementsWorthAThread = 16384;
#pragma omp parallel for schedule(static) if (tasks * elementsPerTask > kElementsWorthAThread)
  for (int64_t task = 0; task < tasks; ++task)
    body(task);
}

} // namespace normrt::cpu
