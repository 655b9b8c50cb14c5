// The C entry point of NormSystem.h.
#include "CUDA/Dependencies.h"
#include "Core/Error.h"

using namespace normrt;

NormStatus normFindDependency(NormDependency dependency, NormDependencyInfo *info) {
  return guarded([&] {
    deref(info, "the pointer for the description") = {.path = ""};
    require(dependency >= 0 && dependency <= NORM_DEPENDENCY_CUBLAS, "there is no dependency ",
            dependency);
#ifdef NORM_WITH_CUDA
    *info = cuda::findDependency(dependency);
#else
    if (dependency != NORM_DEPENDENCY_CUDA_RUNTIME)
      fail(NORM_UNAVAILABLE, "this runtime was built without CUDA");
#endif
  });
}
