// NVIDIA's libraries are loaded when an op first needs them, so the runtime loads without them.
#pragma once

#include "Core/Error.h"

#include <dlfcn.h>
#include <link.h>

namespace normrt::cuda {

class LoadedLibrary {
public:
  /// Takes the first of the files that loads. `users` and `name` are for messages, such as
  /// "convolutions" and "cuDNN 9".
  LoadedLibrary(std::initializer_list<const char *> files, const char *users, const char *name)
      : name(name) {
    std::string causes;
    for (const char *file : files) {
      handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
      if (handle)
        return;
      causes += join(causes.empty() ? "" : "; ", dlerror());
    }
    fail(NORM_UNAVAILABLE, users, " on the GPU need ", name,
         "; install it as 'normc doctor' says, or add its folder to LD_LIBRARY_PATH (", causes,
         ")");
  }

  template <class Function> Function *find(const char *symbol) const {
    void *address = dlsym(handle, symbol);
    if (!address)
      fail(NORM_UNAVAILABLE, "this ", name, " has no ", symbol);
    return reinterpret_cast<Function *>(address);
  }

  const char *path() const {
    const link_map *loaded = nullptr;
    dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&loaded));
    return loaded->l_name;
  }

private:
  const char *name;
  void *handle = nullptr;
};

/// Declares a pointer to the function of that name, after a member `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared.
#define NORM_LOAD(name) decltype(&::name) name = library.find<decltype(::name)>(#name)

} // namespace normrt::cuda
