#include "SharedLibrary.h"

#include "Error.h"

#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace normrt {
namespace {

[[noreturn]] void failWithErrno(const std::string &path) {
  fail(NORM_BAD_LIBRARY, path, ": ", std::generic_category().message(errno));
}

/// The loader maps segments without looking at the file's size, and faults on a truncated one.
/// Linkers put the section headers last.
void checkComplete(int descriptor, uint64_t size, const std::string &path) {
  Elf64_Ehdr header{};
  ssize_t headerBytes = pread(descriptor, &header, sizeof header, 0);
  if (headerBytes < SELFMAG || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    fail(NORM_BAD_LIBRARY, path, ": not a shared library");
  if (size < sizeof header || header.e_shoff > size ||
      uint64_t{header.e_shnum} * header.e_shentsize > size - header.e_shoff)
    fail(NORM_BAD_LIBRARY, path, ": the library is truncated");
}

} // namespace

SharedLibrary::File::~File() {
  if (descriptor >= 0)
    close(descriptor);
}

SharedLibrary::SharedLibrary(const std::string &path) : copy(memfd_create("model", MFD_CLOEXEC)) {
  File original(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (copy.descriptor < 0 || original.descriptor < 0 || fstat(original.descriptor, &status) != 0)
    failWithErrno(path);
  checkComplete(original.descriptor, status.st_size, path);
  for (off_t offset = 0; offset < status.st_size;)
    if (sendfile(copy.descriptor, original.descriptor, &offset, status.st_size - offset) <= 0)
      failWithErrno(path);
  handle = dlopen(loadedName().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    fail(NORM_BAD_LIBRARY, path, ": cannot load the library: ", dlerror());
}

SharedLibrary::~SharedLibrary() {
  dlclose(handle);
  // A foreign library may refuse to unload. Then its name must not be reused.
  if (dlopen(loadedName().c_str(), RTLD_NOW | RTLD_NOLOAD))
    copy.descriptor = -1;
}

std::string SharedLibrary::loadedName() const { return join("/proc/self/fd/", copy.descriptor); }

const void *SharedLibrary::symbol(const char *name) const { return dlsym(handle, name); }

} // namespace normrt
