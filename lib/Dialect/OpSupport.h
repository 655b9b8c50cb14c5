// What the definitions of several ops share.
#pragma once

#include "Functions/Function.h"
#include "NormDialect/NormDialect.h"

namespace mlir::norm {

/// In these, null is the identity.
normfunctions::Function toFunction(ActivationAttr activation);
NormActivation toRuntime(ActivationAttr activation);
RuntimeCall elementwiseCall(int32_t kind, ActivationAttr activation);

/// Both are static and differ.
inline bool conflict(int64_t first, int64_t second) {
  return ShapedType::isStatic(first) && ShapedType::isStatic(second) && first != second;
}

LogicalResult verifySpatialRank(Operation *op, RankedTensorType input);
LogicalResult verifyPerChannel(Operation *op, StringRef name, Value vector, int64_t channels);
/// That `dynamics` has a value for each dynamic entry of `statics`.
LogicalResult verifyDynamicCount(Operation *op, StringRef name, ArrayRef<int64_t> statics,
                                 ValueRange dynamics);

/// Of an axis along which two tensors meet, given the size in each one's type and its value.
Size broadcastSize(int64_t lhsDeclared, const Size &lhs, int64_t rhsDeclared, const Size &rhs);
SmallVector<Size> broadcastSizes(ValueRange tensors, const SizeResolver &resolver);

/// A pivot, a gain and an offset.
inline constexpr int64_t kCoefficientCount = 3;
/// The lowest and the highest.
inline constexpr int64_t kExtremeCount = 2;
/// Those of a norm of `input`, whose rank has been checked.
LogicalResult verifyNormParameters(Operation *op, RankedTensorType input, Value scale, Value bias,
                                   const APFloat &epsilon, std::optional<uint64_t> groups);
LogicalResult verifyCoefficients(Operation *op, Value tensor, Value coefficients);

/// The syntax of an activation, without brackets.
ParseResult parseActivation(AsmParser &parser, ActivationAttr &activation);
void printActivation(AsmPrinter &printer, Operation *op, ActivationAttr activation);

namespace detail {

LogicalResult verifyFunction(ActivationOp op);
OpFoldResult foldFunction(ActivationOp op);
RangeRole getFunctionRange(ActivationOp op);

/// Drops a binary op whose other operand changes nothing.
OpFoldResult foldNeutral(Operation *op, int32_t kind);
RangeRole getBinaryRange(Operation *op, int32_t kind);
LogicalResult verifyBroadcast(Operation *op);
OperandRole getBroadcastRole(Operation *op, unsigned index);

SmallVector<StringRef> namesOf(ActivationAttr activation);
SmallVector<StringRef> namesOf(Value bias, ActivationAttr activation);

template <class Op> bool setActivationOnce(Op op, ActivationAttr activation) {
  if (op.getActivation())
    return false;
  op.setActivationAttr(activation);
  return true;
}

} // namespace detail
} // namespace mlir::norm
