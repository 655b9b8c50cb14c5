// File access that throws a std::runtime_error naming the file, and leaves nothing half written.
#pragma once

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

namespace normc {

/// Refuses an empty file, and a Git LFS pointer. The content ends in a null. A file that another
/// machine may replace is copied, since a mapping of it would then end this process with SIGBUS.
std::unique_ptr<llvm::MemoryBuffer> readFile(const std::string &path, bool mayVanish = false);

/// Appears under its name on keep(), and not at all otherwise. It is written through a symbolic
/// link, and a file that it replaces keeps its mode and, where that is allowed, its owner.
class OutputFile {
public:
  explicit OutputFile(std::string given);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  llvm::raw_fd_ostream &stream() { return out; }
  /// The same for every spelling of the name.
  const std::string &target() const { return place; }
  /// Reports any error of writing, so that a later keep() only has to rename.
  void flush();
  void keep();

private:
  std::string name, place, part;
  llvm::raw_fd_ostream out;
};

/// In the temporary folder, but without a name there, so that no signal can leave it behind.
class TemporaryFile {
public:
  TemporaryFile();
  TemporaryFile(const TemporaryFile &) = delete;
  TemporaryFile &operator=(const TemporaryFile &) = delete;
  ~TemporaryFile();

  llvm::raw_fd_ostream &stream() { return out; }
  /// Appends what `print` writes to llvm::outs().
  void captureOutput(llvm::function_ref<void()> print);
  /// Reports any error of writing, and gives a path by which this process can read the file.
  std::string flushedPath();

private:
  std::string description;
  int descriptor;
  llvm::raw_fd_ostream out;
};

} // namespace normc
