#include "Compiler/Files.h"

#include "Import/GitLfs.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <filesystem>
#include <stdexcept>
#include <unistd.h>

namespace normc {
namespace {

namespace fs = llvm::sys::fs;

void checkWritten(std::error_code error, const std::string &path) {
  if (error)
    throw std::runtime_error("cannot write " + path + ": " + error.message());
}

/// The file need not exist yet, even behind a link.
std::string followLinks(const std::string &name) {
  std::error_code error;
  const bool exists = std::filesystem::exists(name, error);
  // A loop of links is such an error.
  checkWritten(error, name);
  std::filesystem::path place = std::filesystem::absolute(name, error);
  while (fs::is_symlink_file(place.string()) && !error)
    place = place.parent_path() / std::filesystem::read_symlink(place, error);
  checkWritten(error, name);
  if (exists && !fs::is_regular_file(place.string()))
    throw std::runtime_error("cannot write " + name + ": it is not a regular file");
  place = std::filesystem::canonical(place.parent_path(), error) / place.filename();
  checkWritten(error, name);
  return place;
}

/// LLVM's own temporary files would fill in the percent signs of a user's path.
std::string partIn(llvm::StringRef folder) {
  return (folder + "/normc-" + llvm::Twine(llvm::sys::Process::GetRandomNumber()) + ".part").str();
}

int createPart(const std::string &part, fs::perms mode, const std::string &name) {
  int descriptor = -1;
  llvm::sys::RemoveFileOnSignal(part);
  checkWritten(fs::openFileForReadWrite(part, descriptor, fs::CD_CreateNew, fs::OF_None, mode),
               name);
  return descriptor;
}

void removePart(const std::string &part) {
  std::remove(part.c_str());
  llvm::sys::DontRemoveFileOnSignal(part);
}

int createReplacement(const std::string &part, const std::string &place, const std::string &name) {
  fs::file_status old;
  if (fs::status(place, old))
    return createPart(part, fs::all_read | fs::all_write, name);
  const int descriptor = createPart(part, fs::owner_read | fs::owner_write, name);
  // Only root may give a file away, and some file systems have neither owners nor modes.
  std::ignore = fs::changeFileOwnership(descriptor, -1, old.getGroup());
  std::ignore = fs::changeFileOwnership(descriptor, old.getUser(), -1);
  std::ignore = fs::setPermissions(descriptor, old.permissions() & fs::all_all);
  return descriptor;
}

std::string temporaryFolder() {
  llvm::SmallString<128> folder;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, folder);
  return std::string(folder);
}

int createNameless(const std::string &description) {
  const std::string part = partIn(temporaryFolder());
  const int descriptor = createPart(part, fs::owner_read | fs::owner_write, description);
  removePart(part);
  return descriptor;
}

} // namespace

std::unique_ptr<llvm::MemoryBuffer> readFile(const std::string &path, bool mayVanish) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
                                          /*IsVolatile=*/mayVanish);
  if (!file)
    throw std::runtime_error(path + ": " + file.getError().message());
  if ((*file)->getBufferSize() == 0)
    throw std::runtime_error(path + ": the file is empty");
  if (mlir::norm::isGitLfsPointer((*file)->getBuffer()))
    throw std::runtime_error(path + ": the file " + mlir::norm::kIsGitLfsPointer);
  return std::move(*file);
}

OutputFile::OutputFile(std::string given)
    : name(std::move(given)), place(followLinks(name)),
      part(partIn(llvm::sys::path::parent_path(place))),
      out(createReplacement(part, place, name), /*shouldClose=*/true) {}

OutputFile::~OutputFile() {
  out.close();
  out.clear_error();
  removePart(part);
}

void OutputFile::flush() {
  out.flush();
  checkWritten(out.error(), name);
}

void OutputFile::keep() {
  flush();
  checkWritten(fs::rename(part, place), name);
}

TemporaryFile::TemporaryFile()
    : description("a temporary file in " + temporaryFolder()),
      descriptor(createNameless(description)), out(descriptor, /*shouldClose=*/true) {}

TemporaryFile::~TemporaryFile() {
  out.close();
  out.clear_error();
}

void TemporaryFile::captureOutput(llvm::function_ref<void()> print) {
  llvm::raw_fd_ostream &output = llvm::outs();
  output.flush();
  const int saved = dup(STDOUT_FILENO);
  if (saved < 0)
    checkWritten(llvm::errnoAsErrorCode(), description);
  dup2(descriptor, STDOUT_FILENO);
  const llvm::scope_exit restore([&] {
    output.clear_error();
    dup2(saved, STDOUT_FILENO);
    close(saved);
  });
  print();
  output.flush();
  checkWritten(output.error(), description);
}

std::string TemporaryFile::flushedPath() {
  out.flush();
  checkWritten(out.error(), description);
  return "/proc/self/fd/" + std::to_string(descriptor);
}

} // namespace normc
