// Arithmetic on host tensors. Elements that depend on a dynamic size become `arith` ops.
#pragma once

#include "Import/Node.h"

namespace mlir::norm::importer {

enum class Arithmetic : uint8_t { Add, Sub, Mul, Div, Min, Max };
enum class Comparison : uint8_t { Equal, Less, LessOrEqual, Greater, GreaterOrEqual };
enum class Rounding : uint8_t { Floor, Ceil };

HostTensor evaluateArithmetic(Node &node, Arithmetic kind, const HostTensor &a,
                              const HostTensor &b);
HostTensor evaluateComparison(Node &node, Comparison kind, const HostTensor &a,
                              const HostTensor &b);
/// A constant of rank 0.
HostTensor hostNumber(Node &node, DataType type, int number);
HostTensor evaluateWhere(Node &node);
/// The axes stay, with a size of one.
HostTensor evaluateProduct(Node &node, const HostTensor &input, ArrayRef<int64_t> axes);
HostTensor evaluateRounding(Node &node, Rounding kind, const HostTensor &input);
HostTensor evaluateSqrt(Node &node);
/// The integer that was cast to give this dynamic real, or null.
Value castSource(Value real);
HostTensor evaluateCast(Node &node, const HostTensor &input, DataType to);

} // namespace mlir::norm::importer
