#include "Dialect/FusedConvolutionSyntax.h"

namespace mlir::norm {
namespace {

/// `keyword(...)`, if it is there.
ParseResult parseClause(OpAsmParser &parser, StringRef keyword,
                        function_ref<ParseResult()> inside) {
  return failure(succeeded(parser.parseOptionalKeyword(keyword)) &&
                 (parser.parseLParen() || inside() || parser.parseRParen()));
}

void printActivationClause(OpAsmPrinter &printer, Operation *op, StringRef keyword,
                           ActivationAttr activation) {
  if (!activation)
    return;
  printer << ' ' << keyword << '(';
  printActivation(printer, op, activation);
  printer << ')';
}

ParseResult parseNorm(OpAsmParser &parser, OptionalOperand &coefficients,
                      ActivationAttr &activation) {
  return failure(
      parseClause(parser, "apply", [&] { return parser.parseOperand(coefficients.emplace()); }) ||
      parseClause(parser, "act", [&] { return parseActivation(parser, activation); }));
}

ParseResult parseRepeat(OpAsmParser &parser, DenseI64ArrayAttr &repeat) {
  return failure(succeeded(parser.parseOptionalKeyword("repeat")) &&
                 parser.parseCustomAttributeWithFallback(repeat));
}

} // namespace

Value findAddend(ValueRange addends, Addend kind) {
  for (Value addend : addends) {
    const int64_t rank = tensorType(addend).getRank();
    if (kind == (rank == 2 ? Addend::Scale : rank < 2 ? Addend::Bias : Addend::Residual))
      return addend;
  }
  return {};
}

ParseResult parseBias(OpAsmParser &parser, OperandList &addends) {
  auto parseNext = [&] { return parser.parseOperand(addends.emplace_back()); };
  return failure(parseClause(parser, "scale", parseNext) ||
                 (succeeded(parser.parseOptionalComma()) && parseNext()));
}

void printBias(OpAsmPrinter &printer, Operation * /*op*/, ValueRange addends) {
  if (Value scale = findAddend(addends, Addend::Scale))
    printer << " scale(" << scale << ')';
  if (Value bias = findAddend(addends, Addend::Bias))
    printer << ", " << bias;
}

ParseResult parseResidual(OpAsmParser &parser, OperandList &addends) {
  return parseClause(parser, "plus", [&] { return parser.parseOperand(addends.emplace_back()); });
}

void printResidual(OpAsmPrinter &printer, Operation * /*op*/, ValueRange addends) {
  if (Value residual = findAddend(addends, Addend::Residual))
    printer << " plus(" << residual << ')';
}

ParseResult parseFirstSource(OpAsmParser &parser, OperandList &tensors,
                             OptionalOperand &coefficients, ActivationAttr &activation,
                             ActivationAttr &finalActivation, DenseI64ArrayAttr &repeat) {
  return failure(
      parser.parseOperand(tensors.emplace_back()) || parseNorm(parser, coefficients, activation) ||
      parseResidual(parser, tensors) ||
      parseClause(parser, "then", [&] { return parseActivation(parser, finalActivation); }) ||
      parseRepeat(parser, repeat));
}

void printFirstSource(OpAsmPrinter &printer, Operation *op, ValueRange tensors, Value coefficients,
                      ActivationAttr activation, ActivationAttr finalActivation,
                      DenseI64ArrayAttr repeat) {
  printer << tensors.front();
  if (coefficients)
    printer << " apply(" << coefficients << ')';
  printActivationClause(printer, op, "act", activation);
  printResidual(printer, op, tensors.drop_front());
  printActivationClause(printer, op, "then", finalActivation);
  if (repeat) {
    printer << " repeat ";
    printer.printStrippedAttrOrType(repeat);
  }
}

ParseResult parseSource(OpAsmParser &parser, OptionalOperand &tensor, OptionalOperand &coefficients,
                        ActivationAttr &activation, DenseI64ArrayAttr &repeat) {
  return failure(parser.parseOperand(tensor.emplace()) ||
                 parseNorm(parser, coefficients, activation) || parseRepeat(parser, repeat));
}

void printSource(OpAsmPrinter &printer, Operation *op, Value tensor, Value coefficients,
                 ActivationAttr activation, DenseI64ArrayAttr repeat) {
  printFirstSource(printer, op, tensor, coefficients, activation, nullptr, repeat);
}

} // namespace mlir::norm
