#pragma once

#include "Error.h"

#include <algorithm>
#include <cstring>

namespace normrt {

/// Copies a struct that starts with its size. Fields that an older caller lacks are zero. Fields
/// that only a newer caller has must be zero, which is their default.
template <class Struct> Struct readDescriptor(const void *descriptor, const char *name) {
  constexpr uint32_t kLargestPlausibleSize = 4096;
  const auto *bytes = &deref(static_cast<const char *>(descriptor), name);
  uint32_t size = 0;
  std::memcpy(&size, bytes, sizeof size);
  require(size >= sizeof size && size <= kLargestPlausibleSize, "the structSize of ", name, " is ",
          size, "; set it to the size of the struct");
  size_t known = std::min<size_t>(size, sizeof(Struct));
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; }))
    fail(NORM_UNSUPPORTED, name, " uses fields that this runtime is too old to know");
  Struct copy{};
  std::memcpy(&copy, bytes, known);
  return copy;
}

} // namespace normrt
