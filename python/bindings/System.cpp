// What `normc doctor` asks of the runtime.
#include "Bindings.h"
#include "NormRuntime/NormSystem.h"

namespace normc::python {

void bindSystem(nb::module_ &module) {
  module.attr("CUDA_RUNTIME") = int{NORM_DEPENDENCY_CUDA_RUNTIME};
  module.attr("DRIVER") = int{NORM_DEPENDENCY_DRIVER};
  module.attr("CUDNN") = int{NORM_DEPENDENCY_CUDNN};
  module.attr("CUBLAS") = int{NORM_DEPENDENCY_CUBLAS};
  module.def(
      "find_dependency",
      [](NormDependency dependency) {
        NormDependencyInfo info{};
        check(normFindDependency(dependency, &info));
        return nb::make_tuple(info.version, info.cudaVersion, nb::bytes(info.path));
      },
      "dependency"_a);
  module.def("cache_directory", [] { return nb::bytes(normCacheDirectory()); });
}

} // namespace normc::python
