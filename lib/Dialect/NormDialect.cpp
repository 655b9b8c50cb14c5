#include "Dialect/FusedConvolutionSyntax.h"
#include "Dialect/Versions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "mlir/Transforms/InliningUtils.h"

namespace mlir::norm {
namespace {

/// `type`, or `type -> type` if the result's differs.
ParseResult parseRetyped(OpAsmParser &parser, Type &input, Type &result) {
  if (parser.parseType(input))
    return failure();
  result = input;
  return succeeded(parser.parseOptionalArrow()) ? parser.parseType(result) : success();
}

void printRetyped(OpAsmPrinter &printer, Operation * /*op*/, Type input, Type result) {
  printer << input;
  if (result != input)
    printer << " -> " << result;
}

struct Versioning : BytecodeDialectInterface {
  explicit Versioning(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(NormDialect::kBytecodeVersion);
  }

  std::unique_ptr<DialectVersion> readVersion(DialectBytecodeReader &reader) const override {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version > NormDialect::kBytecodeVersion) {
      reader.emitError() << "the file holds version " << version
                         << " of the norm dialect, but this release reads versions up to "
                         << NormDialect::kBytecodeVersion;
      return nullptr;
    }
    return std::make_unique<StoredVersion>(version);
  }
};

struct Inlining : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation * /*op*/, Region * /*destination*/, bool /*wouldBeCloned*/,
                       IRMapping & /*mapping*/) const override {
    return true;
  }
};

} // namespace

void NormDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "NormDialect/NormOps.cpp.inc"
      >();
  addInterfaces<Inlining, Versioning>();
}

Operation *NormDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                            Location location) {
  return arith::ConstantOp::materialize(builder, value, type, location);
}

} // namespace mlir::norm

#include "NormDialect/NormDialect.cpp.inc"
#include "NormDialect/NormInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "NormDialect/NormOps.cpp.inc"
