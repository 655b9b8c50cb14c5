#include "CUDA/Convolution/Fused/Warpgroup/Kernel.cuh"

namespace normrt::cuda {

template ProductLoop warpgroupLoop<false, false>(normtarget::Variant variant);

} // namespace normrt::cuda
