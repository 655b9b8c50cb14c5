// Elementwise ops on host tensors. Elements that depend on a dynamic size become `arith` ops.
#pragma once

#include "Import/Node.h"

namespace mlir::norm::importer {

enum class Arithmetic : uint8_t { Add, Sub, Mul, Div };
enum class Rounding : uint8_t { Floor, Ceil };

HostTensor evaluateArithmetic(Node &node, Arithmetic kind);
HostTensor evaluateRounding(Node &node, Rounding kind);
HostTensor evaluateSqrt(Node &node);
HostTensor evaluateCast(Node &node, DataType to);

} // namespace mlir::norm::importer
