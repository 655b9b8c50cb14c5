#include "Backend.h"

#include "Error.h"

namespace normrt {

void Backend::setOption(const std::string &name, const std::string &value) {
  require(name == kArchOption || name == kConvolutionOption || name == kInstanceNormOption,
          "unknown option '", name, "'");
  options[name] = value;
}

std::string Backend::option(const std::string &name) const {
  auto found = options.find(name);
  return found == options.end() ? "" : found->second;
}

std::unique_ptr<Backend> createBackend(NormDevice device, int ordinal) {
  if (device == NORM_CPU) {
    require(ordinal == 0, "the CPU's ordinal is 0, not ", ordinal);
    return createCpuBackend();
  }
  require(device == NORM_CUDA, "unknown device ", device);
#ifdef NORM_WITH_CUDA
  return createCudaBackend(ordinal);
#else
  fail(NORM_UNAVAILABLE, "no CUDA GPU can be used: this runtime was built without CUDA");
#endif
}

} // namespace normrt
