#include "Compiler/Files.h"

#include "Import/GitLfs.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <stdexcept>

namespace normc {
namespace {

namespace fs = llvm::sys::fs;

void checkWritten(std::error_code error, const std::string &path) {
  if (error)
    throw std::runtime_error("cannot write " + path + ": " + error.message());
}

// LLVM's own temporary files would fill in the percent signs of a user's path.
int createPart(const std::string &path, const std::string &part) {
  if (fs::exists(path) && !fs::is_regular_file(path))
    throw std::runtime_error("cannot write " + path + ": it is not a regular file");
  int descriptor = -1;
  checkWritten(fs::openFileForWrite(part, descriptor, fs::CD_CreateNew), path);
  llvm::sys::RemoveFileOnSignal(part);
  return descriptor;
}

} // namespace

std::unique_ptr<llvm::MemoryBuffer> readFile(const std::string &path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    throw std::runtime_error(path + ": " + file.getError().message());
  if ((*file)->getBufferSize() == 0)
    throw std::runtime_error(path + ": the file is empty");
  if (mlir::norm::isGitLfsPointer((*file)->getBuffer()))
    throw std::runtime_error(path + ": the file " + mlir::norm::kIsGitLfsPointer);
  return std::move(*file);
}

OutputFile::OutputFile(std::string name)
    : path(std::move(name)),
      part(path + '.' + std::to_string(llvm::sys::Process::GetRandomNumber()) + ".part"),
      out(createPart(path, part), /*shouldClose=*/true) {}

OutputFile::~OutputFile() {
  out.close();
  out.clear_error();
  std::remove(part.c_str());
  llvm::sys::DontRemoveFileOnSignal(part);
}

void OutputFile::flush() {
  out.flush();
  checkWritten(out.error(), path);
}

void OutputFile::keep() {
  flush();
  checkWritten(fs::rename(part, path), path);
}

TemporaryFolder::TemporaryFolder() {
  llvm::SmallString<128> parent, created;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, parent);
  // LLVM and lld, which write here, would fill in the percent signs.
  if (parent.str().contains('%'))
    parent = P_tmpdir;
  checkWritten(fs::createUniqueDirectory(parent + "/normc", created),
               "a temporary folder in " + std::string(parent));
  path = created.str();
}

TemporaryFolder::~TemporaryFolder() { std::ignore = fs::remove_directories(path); }

} // namespace normc
