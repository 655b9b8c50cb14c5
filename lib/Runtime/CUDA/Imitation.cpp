#include "CUDA/Imitation.h"

#include "Core/Error.h"
#include "NormTarget/Target.h"

#include <algorithm>
#include <cstdlib>

namespace normrt::cuda {

normtarget::Gpu imitate(normtarget::Gpu gpu, const std::string &arch, const char *setting) {
  if (arch.empty())
    return gpu;
  normtarget::Target target;
  const std::string fault = target.read("", arch, "");
  require(fault.empty(), setting, ": ", fault);
  const normtarget::Gpu card = normtarget::describeGpu(target.arch);
  gpu.arch = card.arch;
  // The loaded code, and not the host, decides how the mma.sync loop fetches its filter.
  const bool asynchronousCopies = gpu.features.asynchronousCopies;
  gpu.features = gpu.features & card.features;
  gpu.features.asynchronousCopies = asynchronousCopies;
  gpu.sharedPerBlock = std::min(gpu.sharedPerBlock, card.sharedPerBlock);
  gpu.sharedPerMultiprocessor = std::min(gpu.sharedPerMultiprocessor, card.sharedPerMultiprocessor);
  return gpu;
}

normtarget::Gpu imitateAsEnvironmentAsks(const normtarget::Gpu &gpu) {
  constexpr const char *kVariable = "NORM_CUDA_ARCH";
  const char *arch = std::getenv(kVariable);
  return imitate(gpu, arch ? arch : "", kVariable);
}

} // namespace normrt::cuda
