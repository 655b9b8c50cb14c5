// The version of the dialect that wrote a bytecode file.
#pragma once

#include "NormDialect/NormDialect.h"
#include "mlir/Bytecode/BytecodeImplementation.h"

namespace mlir::norm {

struct StoredVersion : DialectVersion {
  explicit StoredVersion(uint64_t number) : number(number) {}

  uint64_t number;
};

inline uint64_t readVersion(DialectBytecodeReader &reader) {
  const auto stored = reader.getDialectVersion<NormDialect>();
  return failed(stored) ? 1 : static_cast<const StoredVersion *>(*stored)->number;
}

} // namespace mlir::norm
