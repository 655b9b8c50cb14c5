// The parts of the fused convolution's text that its assembly format leaves to code.
#pragma once

#include "Dialect/OpSupport.h"

namespace mlir::norm {

using OptionalOperand = std::optional<OpAsmParser::UnresolvedOperand>;
using OperandList = SmallVectorImpl<OpAsmParser::UnresolvedOperand>;

/// They differ in their ranks.
enum class Addend : uint8_t { Scale, Bias, Residual };
/// Null if there is none.
Value findAddend(ValueRange addends, Addend kind);

/// With the scale before it.
ParseResult parseBias(OpAsmParser &parser, OperandList &addends);
void printBias(OpAsmPrinter &printer, Operation *op, ValueRange addends);

/// Appends to the list.
ParseResult parseResidual(OpAsmParser &parser, OperandList &addends);
void printResidual(OpAsmPrinter &printer, Operation *op, ValueRange addends);

ParseResult parseFirstSource(OpAsmParser &parser, OperandList &tensors,
                             OptionalOperand &coefficients, ActivationAttr &activation,
                             ActivationAttr &finalActivation, DenseI64ArrayAttr &repeat);
void printFirstSource(OpAsmPrinter &printer, Operation *op, ValueRange tensors, Value coefficients,
                      ActivationAttr activation, ActivationAttr finalActivation,
                      DenseI64ArrayAttr repeat);

ParseResult parseSource(OpAsmParser &parser, OptionalOperand &tensor, OptionalOperand &coefficients,
                        ActivationAttr &activation, DenseI64ArrayAttr &repeat);
void printSource(OpAsmPrinter &printer, Operation *op, Value tensor, Value coefficients,
                 ActivationAttr activation, DenseI64ArrayAttr repeat);

} // namespace mlir::norm
