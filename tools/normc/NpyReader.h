#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace normc {

constexpr llvm::StringLiteral kNpyMagic = "\x93NUMPY";

/// Reads an .npy file of any real or integer type, byte order and axis order.
class NpyReader {
public:
  /// Throws a std::runtime_error unless the data is what the header says. Refers to `file`.
  explicit NpyReader(llvm::StringRef file);

  size_t count() const { return data.size() / width; }
  /// Writes count() values in C order. Throws for one that f32 cannot hold.
  void decodeInto(llvm::MutableArrayRef<float> values) const;

  llvm::SmallVector<int64_t> shape;
  bool holdsIntegers;

private:
  llvm::StringRef data;
  float (*decode)(const char *element, bool isBigEndian);
  size_t width;
  bool isBigEndian, isFortranOrder;
};

} // namespace normc
