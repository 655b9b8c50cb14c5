#include "CUDA/Convolution/Fused/Warp/Kernel.cuh"

namespace normrt::cuda {

template ProductLoop warpLoop<false, true>(normtarget::Variant variant);
template ProductLoop warpLoop<true, true>(normtarget::Variant variant);

} // namespace normrt::cuda
