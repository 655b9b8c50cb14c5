#include "CUDA/DeviceScope.h"

#include "CUDA/Check.h"
#include "CUDA/LoadedLibrary.h"

#include <algorithm>

namespace normrt::cuda {
namespace {

struct Driver {
  LoadedLibrary library{{"libcuda.so.1"}, "ops", "NVIDIA's driver"};
  NORM_LOAD(cuCtxGetCurrent);
  NORM_LOAD(cuCtxSetCurrent);
  NORM_LOAD(cuStreamGetCtx);
};

const Driver &driver() {
  static const Driver functions;
  return functions;
}

/// Unlike the query for a stream's device, this one is allowed during a capture.
bool isOfCurrentContext(void *stream) {
  CUcontext current = nullptr, owner = nullptr;
  driver().cuCtxGetCurrent(&current);
  return driver().cuStreamGetCtx(static_cast<CUstream>(stream), &owner) == CUDA_SUCCESS &&
         owner == current;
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

Kernel withFallback(const Kernel &cooperative, const Kernel &fallback) {
  auto run = [first = cooperative.run, second = fallback.run](const KernelArguments &arguments) {
    (isOfCurrentContext(arguments.stream) ? first : second)(arguments);
  };
  return {cooperative.name, run, std::max(cooperative.scratchBytes, fallback.scratchBytes)};
}

} // namespace normrt::cuda
