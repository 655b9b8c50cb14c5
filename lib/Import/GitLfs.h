// A clone made without Git LFS has a few lines of text in place of each large file.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace mlir::norm {

inline bool isGitLfsPointer(llvm::StringRef content) {
  return content.starts_with("version https://git-lfs");
}

constexpr const char *kIsGitLfsPointer = "is a Git LFS pointer; fetch it with 'git lfs pull'";

} // namespace mlir::norm
