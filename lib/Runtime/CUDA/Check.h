#pragma once

#include "Error.h"

#include <cuda_runtime.h>

namespace normrt::cuda {

inline void check(cudaError_t result, const char *action) {
  if (result == cudaSuccess)
    return;
  cudaGetLastError(); // Or the next launch would report this failure as its own.
  fail(result == cudaErrorMemoryAllocation ? NORM_OUT_OF_MEMORY : NORM_BACKEND_FAILURE,
       "CUDA cannot ", action, ": ", cudaGetErrorString(result));
}

} // namespace normrt::cuda
