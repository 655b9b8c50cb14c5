#pragma once

#include "llvm/Support/raw_ostream.h"

#include <stdexcept>

namespace mlir::norm::importer {

/// Why a model cannot be imported. An empty message means that a verifier has already said why.
struct Refusal : std::runtime_error {
  using runtime_error::runtime_error;
};

template <class... Parts> [[noreturn]] void refuse(const Parts &...parts) {
  std::string message;
  llvm::raw_string_ostream stream(message);
  (stream << ... << parts);
  throw Refusal(message);
}

template <class... Parts> void require(bool condition, const Parts &...parts) {
  if (!condition)
    refuse(parts...);
}

} // namespace mlir::norm::importer
