#include "CUDA/CudaBackend.h"
#include "Error.h"

namespace normrt::cuda {

Kernel CudaBackend::l2Normalize(const L2NormalizeProblem & /*problem*/) const {
  fail(NORM_UNSUPPORTED, "L2 normalisation has no CUDA kernel");
}

} // namespace normrt::cuda
