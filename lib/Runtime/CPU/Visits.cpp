#include "Core/Visits.h"

#include "CPU/CpuBackend.h"
#include "CPU/Parallel.h"

namespace normrt::cpu {
namespace {

/// The CPU samples in f32 alone.
struct Reals {
  static float load(NormType /*type*/, const void *tensor, int64_t index) {
    return static_cast<const float *>(tensor)[index];
  }
  static void store(NormType /*type*/, void *tensor, int64_t index, float value) {
    static_cast<float *>(tensor)[index] = value;
  }
};

template <class Problem> void visitAll(const Problem &problem, const KernelArguments &arguments) {
  const int64_t tiles = ceilDiv(problem.columns, Problem::kTile);
  parallelFor(problem.rows * tiles, problem.columns / tiles, [&](int64_t task) {
    const int64_t begin = task % tiles * Problem::kTile;
    Visit at{{},
             arguments.outputs[0],
             task / tiles,
             begin,
             std::min(begin + Problem::kTile, problem.columns),
             1};
    std::copy_n(arguments.inputs, problem.inputCount, at.inputs);
    problem.template visit<Reals>(at);
  });
}

} // namespace

#define NORM_DEFINE_VISIT(name, Problem)                                                           \
  Kernel CpuBackend::name(const Problem &problem) const {                                          \
    return {Problem::kName,                                                                        \
            [problem](const KernelArguments &arguments) { visitAll(problem, arguments); }};        \
  }
NORM_VISITS(NORM_DEFINE_VISIT)

} // namespace normrt::cpu
