#pragma once

#include "NormRuntime/NormSystem.h"

namespace normrt::cuda {

NormDependencyInfo findDependency(NormDependency dependency);

/// Each is beside the code that calls its library.
NormDependencyInfo findCudnn();
NormDependencyInfo findCublas();

} // namespace normrt::cuda
