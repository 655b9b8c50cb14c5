#pragma once

#include "NormRuntime/NormLibrary.h"
#include "mlir/IR/Value.h"

#include <string>

namespace mlir::norm {

/// An op of the C API, with the bytes of its descriptor.
struct RuntimeCall {
  RuntimeCall() = default;
  /// The descriptor must have no padding, so that equal models compile to equal bytes.
  template <class Desc> RuntimeCall(NormOpKind kind, Desc desc) : kind(kind) {
    desc.structSize = sizeof desc;
    descriptor.assign(reinterpret_cast<const char *>(&desc), sizeof desc);
  }

  /// An int64_t of the descriptor that is known only when the model is prepared.
  struct DynamicField {
    size_t offset;
    Value value;
  };

  NormOpKind kind = NORM_OP_CONVERT;
  std::string descriptor;
  SmallVector<DynamicField, 0> dynamicFields;
};

} // namespace mlir::norm
