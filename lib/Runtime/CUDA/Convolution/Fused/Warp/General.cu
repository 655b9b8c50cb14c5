#include "CUDA/Convolution/Fused/Warp/Kernel.cuh"

namespace normrt::cuda {

template ProductLoop warpLoop<true>(normtarget::Variant variant);

} // namespace normrt::cuda
