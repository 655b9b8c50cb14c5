// The data of constant tensors. Weights are resources, which are neither hashed nor interned.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Value.h"

#include <optional>

namespace mlir::norm {

/// Of one model. The code and data of a shared library must lie within 2 GiB of each other.
inline constexpr uint64_t kMaxWeightBytes = 2'000'000'000;

/// Null unless the value is a constant whose bytes are at hand.
ElementsAttr constantOf(Value value);

/// `write` fills in the elements, in row-major order.
ElementsAttr makeConstant(RankedTensorType type, function_ref<void(MutableArrayRef<char>)> write);

int64_t constantBytes(ElementsAttr constant);
void copyConstant(ElementsAttr constant, MutableArrayRef<char> bytes);
ElementsAttr reshapeConstant(ElementsAttr constant, RankedTensorType type);

/// Rounds floats to another float type. Null if a finite one would become infinite.
ElementsAttr castConstant(ElementsAttr constant, Type element);

/// The elements of a float constant, in row-major order.
std::vector<float> readFloats(ElementsAttr constant);
/// The same of a value. Empty if it is null, or no constant.
std::vector<float> floatsOf(Value tensor);
/// Rounds the values to the type's elements.
ElementsAttr makeConstant(RankedTensorType type, ArrayRef<float> values);
/// The same, without a copy if the type is f32.
ElementsAttr makeConstant(RankedTensorType type, std::vector<float> &&values);

/// Among the finite elements of a float constant.
float largestMagnitude(ElementsAttr constant);

/// The value of a constant of one element, or of a splat.
std::optional<float> uniformValue(Value value);

/// Frees the data of the context's resources that no op under `root` has as an attribute. MLIR
/// itself keeps them for as long as the context. No other IR in that context may still be needed.
void freeUnusedConstants(Operation *root);

} // namespace mlir::norm
