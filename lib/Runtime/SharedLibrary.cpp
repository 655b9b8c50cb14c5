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

/// The runtime's own header, which the linker provides.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const Elf64_Ehdr __ehdr_start;

namespace normrt {
namespace {

[[noreturn]] void failWithErrno(const std::string &path) {
  fail(errno == ENOMEM ? NORM_OUT_OF_MEMORY : NORM_BAD_LIBRARY, path, ": ",
       std::generic_category().message(errno));
}

/// The loader maps segments without looking at the file's size, and faults on a truncated one.
/// Linkers put the section headers last.
void checkComplete(int descriptor, uint64_t size, const std::string &path) {
  Elf64_Ehdr header{};
  ssize_t headerBytes = pread(descriptor, &header, sizeof header, 0);
  if (headerBytes < SELFMAG || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    fail(NORM_BAD_LIBRARY, path, ": not a shared library");
  // The loader would report that it cannot find the file.
  if (size >= sizeof header &&
      (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != __ehdr_start.e_machine))
    fail(NORM_BAD_LIBRARY, path, ": the library is for another kind of processor");
  if (size < sizeof header || header.e_shoff > size ||
      uint64_t{header.e_shnum} * header.e_shentsize > size - header.e_shoff)
    fail(NORM_BAD_LIBRARY, path, ": the library is truncated");
}

/// The loader gives up on such a library before its version can be read.
bool needsNewerRuntime(std::string_view loaderError) {
  return loaderError.starts_with("libnormrt.so.") ||
         loaderError.find("undefined symbol: norm") != std::string_view::npos;
}

} // namespace

SharedLibrary::File::~File() {
  if (descriptor >= 0)
    close(descriptor);
}

SharedLibrary::SharedLibrary(const std::string &path)
    : copy(memfd_create("model", MFD_CLOEXEC)),
      loadedName(join("/proc/self/fd/", copy.descriptor)) {
  File original(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (copy.descriptor < 0 || original.descriptor < 0 || fstat(original.descriptor, &status) != 0)
    failWithErrno(path);
  checkComplete(original.descriptor, status.st_size, path);
  for (off_t offset = 0; offset < status.st_size;)
    if (sendfile(copy.descriptor, original.descriptor, &offset, status.st_size - offset) <= 0)
      failWithErrno(path);
  handle = dlopen(loadedName.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle)
    return;
  const char *error = dlerror();
  fail(NORM_BAD_LIBRARY, path,
       needsNewerRuntime(error) ? ": the model needs a newer runtime: "
                                : ": cannot load the library: ",
       error);
}

SharedLibrary::~SharedLibrary() {
  dlclose(handle);
  // A foreign library may refuse to unload. Then its name must not be reused.
  if (dlopen(loadedName.c_str(), RTLD_NOW | RTLD_NOLOAD))
    copy.descriptor = -1;
}

const void *SharedLibrary::symbol(const char *name) const { return dlsym(handle, name); }

} // namespace normrt
