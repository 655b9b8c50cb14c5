#include "CUDA/CudaBackend.h"
#include "Error.h"

namespace normrt::cuda {

Kernel CudaBackend::roiPool(const RoiPoolProblem & /*problem*/) const {
  fail(NORM_UNSUPPORTED, "ROI pooling has no CUDA kernel");
}

} // namespace normrt::cuda
