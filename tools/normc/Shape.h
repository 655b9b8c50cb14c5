#pragma once

#include "NormRuntime/NormRuntime.h"
#include "llvm/ADT/StringExtras.h"

#include <stdexcept>

namespace normc {

inline void checkRank(size_t rank) {
  if (rank > NORM_MAX_RANK)
    throw std::runtime_error("a rank of " + std::to_string(rank) + " is above the limit of " +
                             std::to_string(NORM_MAX_RANK));
}

/// Such as "1x3x?x?".
inline std::string shapeText(llvm::ArrayRef<int64_t> shape) {
  auto sizes =
      llvm::map_range(shape, [](int64_t size) { return size < 0 ? "?" : std::to_string(size); });
  return shape.empty() ? "scalar" : llvm::join(sizes, "x");
}

} // namespace normc
