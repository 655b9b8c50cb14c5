// File access that throws a std::runtime_error naming the file, and leaves nothing half written.
#pragma once

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

namespace normc {

/// Refuses an empty file, and a Git LFS pointer. The content ends in a null.
std::unique_ptr<llvm::MemoryBuffer> readFile(const std::string &path);

/// Appears under its name on keep(), and not at all otherwise.
class OutputFile {
public:
  explicit OutputFile(std::string name);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  llvm::raw_fd_ostream &stream() { return out; }
  /// Reports any error of writing, so that a later keep() only has to rename.
  void flush();
  void keep();

private:
  std::string path, part;
  llvm::raw_fd_ostream out;
};

class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  std::string file(const std::string &name) const { return path + '/' + name; }

private:
  std::string path;
};

} // namespace normc
