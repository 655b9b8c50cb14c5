#include "CUDA/DeviceScope.h"

#include "CUDA/Check.h"
#include "CUDA/LoadedLibrary.h"

namespace normrt::cuda {
namespace {

struct Driver {
  LoadedLibrary library{"libcuda.so.1", "ops", "NVIDIA's driver"};
  NORM_LOAD(cuCtxGetCurrent);
  NORM_LOAD(cuCtxSetCurrent);
};

const Driver &driver() {
  static const Driver functions;
  return functions;
}

} // namespace

// Both calls fail only while the process ends.
ContextKeeper::ContextKeeper() : restore(driver().cuCtxSetCurrent) {
  driver().cuCtxGetCurrent(&kept);
}

DeviceScope::DeviceScope(int ordinal) { check(cudaSetDevice(ordinal), "select the device"); }

int currentDevice() {
  int ordinal = 0;
  check(cudaGetDevice(&ordinal), "find the current device");
  return ordinal;
}

} // namespace normrt::cuda
