#include "CUDA/Convolution/Fused/Warpgroup/Kernel.cuh"

namespace normrt::cuda {

template ProductLoop warpgroupLoop<false, true>(normtarget::Variant variant);
template ProductLoop warpgroupLoop<true, true>(normtarget::Variant variant);

} // namespace normrt::cuda
