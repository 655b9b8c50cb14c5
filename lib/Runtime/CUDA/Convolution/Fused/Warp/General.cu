#include "CUDA/Convolution/Fused/Warp/Kernel.cuh"

namespace normrt::cuda {

template ProductLoop warpLoop<true, false>(normtarget::Variant variant);

} // namespace normrt::cuda
