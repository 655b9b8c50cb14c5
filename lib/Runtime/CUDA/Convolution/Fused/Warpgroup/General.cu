#include "CUDA/Convolution/Fused/Warpgroup/Kernel.cuh"

namespace normrt::cuda {

template ProductLoop warpgroupLoop<true, false>(normtarget::Variant variant);

} // namespace normrt::cuda
