#include "CUDA/Convolution/Fused/Warpgroup/Kernel.cuh"

namespace normrt::cuda {

template ProductLoop warpgroupLoop<true>(normtarget::Variant variant);

} // namespace normrt::cuda
