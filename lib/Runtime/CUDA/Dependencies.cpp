#include "CUDA/Dependencies.h"

#include "CUDA/LoadedLibrary.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace normrt::cuda {
namespace {

/// The CUDA runtime would not tell a missing driver from a broken one, or where it is.
NormDependencyInfo findDriver() {
  static const LoadedLibrary library({"libcuda.so.1"}, "ops", "NVIDIA's driver");
  NORM_LOAD(cuDriverGetVersion);
  int version = 0;
  if (const CUresult result = cuDriverGetVersion(&version); result != CUDA_SUCCESS)
    fail(NORM_UNAVAILABLE, library.path(),
         result == CUDA_ERROR_STUB_LIBRARY ? " is the toolkit's stub, and no driver"
                                           : join(" fails with error ", int(result)));
  return {.cudaVersion = version, .path = library.path()};
}

} // namespace

NormDependencyInfo findDependency(NormDependency dependency) {
  constexpr int kRuntimeVersion = CUDART_VERSION / 1000 * 10000 + CUDART_VERSION % 1000 * 10;
  switch (dependency) {
  case NORM_DEPENDENCY_DRIVER:
    return findDriver();
  case NORM_DEPENDENCY_CUDNN:
    return findCudnn();
  case NORM_DEPENDENCY_CUBLAS:
    return findCublas();
  default:
    return {kRuntimeVersion, CUDART_VERSION, ""};
  }
}

} // namespace normrt::cuda
