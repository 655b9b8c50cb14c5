#pragma once

#include <algorithm>
#include <cstdint>
#include <omp.h>

namespace normrt::cpu {

/// Calls `body(task)` for each task, on OpenMP's threads, which oneDNN uses too. Kernels cut their
/// work by shape alone, so that their results do not depend on the number of threads.
template <class Body> void parallelFor(int64_t tasks, int64_t elementsPerTask, Body body) {
  constexpr int64_t kElementsWorthAThread = 16384, kElementsInACoresCache = 1 << 20;
  const int64_t elements = tasks * elementsPerTask;
  if (elements > kElementsInACoresCache) {
    // Cores that are shared with other programs differ in speed.
    const int64_t turn = std::max<int64_t>(tasks / (int64_t{16} * omp_get_max_threads()), 1);
#pragma omp parallel for schedule(dynamic, turn)
    for (int64_t task = 0; task < tasks; ++task)
      body(task);
    return;
  }
  // A thread then mostly reads what it wrote in the kernel before.
#pragma omp parallel for schedule(static) if (elements > kElementsWorthAThread)
  for (int64_t task = 0; task < tasks; ++task)
    body(task);
}

} // namespace normrt::cpu
