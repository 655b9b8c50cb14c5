// What the definitions of several ops share.
#pragma once

#include "NormDialect/NormDialect.h"

namespace mlir::norm {

/// Null is the identity.
NormActivation toRuntime(ActivationAttr activation);
RuntimeCall elementwiseCall(int32_t kind, ActivationAttr activation);

/// Both are static and differ.
inline bool conflict(int64_t first, int64_t second) {
  return ShapedType::isStatic(first) && ShapedType::isStatic(second) && first != second;
}

LogicalResult verifySpatialRank(Operation *op, RankedTensorType input);
LogicalResult verifyPerChannel(Operation *op, StringRef name, Value vector, int64_t channels);

/// The syntax of an activation, without brackets.
ParseResult parseActivation(AsmParser &parser, ActivationAttr &activation);
void printActivation(AsmPrinter &printer, Operation *op, ActivationAttr activation);

namespace detail {

LogicalResult verifyBroadcast(Operation *op);
SmallVector<Size> inferBroadcastSizes(Operation *op, const SizeResolver &resolver);
OperandRole getBroadcastRole(Operation *op, unsigned index);

SmallVector<StringRef> namesOf(ActivationAttr activation);

template <class Op> bool setActivationOnce(Op op, ActivationAttr activation) {
  if (op.getActivation())
    return false;
  op.setActivationAttr(activation);
  return true;
}

} // namespace detail
} // namespace mlir::norm
