#include "CPU/CpuBackend.h"
#include "Error.h"

namespace normrt::cpu {

Kernel CpuBackend::roiPool(const RoiPoolProblem & /*problem*/) const {
  fail(NORM_UNSUPPORTED, "this op has no CPU kernel");
}

} // namespace normrt::cpu
