// Lets tests on one GPU hold the runtime to the limits of another.
#pragma once

#include "Target/Gpu.h"

#include <string>

namespace normrt::cuda {

/// Without what the card that `arch` names lacks, in instructions and in shared memory. An empty
/// text names none. `setting` is where it comes from, for the error.
normtarget::Gpu imitate(normtarget::Gpu gpu, const std::string &arch, const char *setting);

/// The same for the card that $NORM_CUDA_ARCH names, which holds for the whole process.
normtarget::Gpu imitateAsEnvironmentAsks(const normtarget::Gpu &gpu);

} // namespace normrt::cuda
