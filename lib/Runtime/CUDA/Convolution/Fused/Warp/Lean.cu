#include "CUDA/Convolution/Fused/Warp/Kernel.cuh"

namespace normrt::cuda {

template ProductLoop warpLoop<false, false>(normtarget::Variant variant);

} // namespace normrt::cuda
