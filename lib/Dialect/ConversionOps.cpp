#include "Dialect/OpSupport.h"

#include "NormDialect/Constants.h"

namespace mlir::norm {
namespace {

/// Whether the op's result holds exactly its input's values.
bool isLossless(Operation *op) {
  Type from = tensorType(op->getOperand(0)).getElementType();
  Type to = tensorType(op->getResult(0)).getElementType();
  return from == to || (from.isFloat() && to.isF32());
}

/// Looks through a conversion of the same kind that lost nothing, and drops one that does nothing.
template <class Op> OpFoldResult foldChain(Op op) {
  if (op.getInput().getType() == op.getType())
    return op.getInput();
  auto previous = op.getInput().template getDefiningOp<Op>();
  if (!previous || !isLossless(previous))
    return {};
  if (previous.getInput().getType() == op.getType())
    return previous.getInput();
  op.getInputMutable().assign(previous.getInput());
  return op.getResult();
}

} // namespace

Value convertElements(OpBuilder &builder, Location location, Value value, Type element) {
  Type current = tensorType(value).getElementType();
  if (current == element)
    return value;
  if (isInt8(element))
    return QuantizeOp::create(builder, location, tensorType(value).clone(element), value);
  if (isInt8(current))
    return DequantizeOp::create(builder, location, tensorType(value).clone(element), value);
  return CastOp::create(builder, location, tensorType(value).clone(element), value);
}

OpFoldResult ConvertLayoutOp::fold(FoldAdaptor /*adaptor*/) { return foldChain(*this); }

bool ConvertLayoutOp::canChangeLayout() { return true; }

bool ConvertLayoutOp::isView() {
  RankedTensorType from = getInput().getType(), to = getType();
  // Only the side with a layout is sure to know the channels.
  ArrayRef<int64_t> shape = (to.getEncoding() ? to : from).getShape();
  return from.getElementType() == to.getElementType() &&
         haveSameOffsets(shape, layoutOf(from), layoutOf(to));
}

SmallVector<StringRef> ConvertLayoutOp::getFused() {
  Type from = getInput().getType().getElementType(), to = getType().getElementType();
  if (from != to && from.isFloat() && to.isFloat())
    return {"cast"};
  return {};
}

OpFoldResult CastOp::fold(FoldAdaptor /*adaptor*/) {
  if (OpFoldResult folded = foldChain(*this))
    return folded;
  ElementsAttr constant = constantOf(getInput());
  return constant && getType().hasStaticShape() ? castConstant(constant, getType().getElementType())
                                                : nullptr;
}

OpFoldResult QuantizeOp::fold(FoldAdaptor /*adaptor*/) {
  if (getInput().getType() == getType())
    return getInput();
  if (auto widening = getInput().getDefiningOp<CastOp>();
      widening && isLossless(widening) &&
      widening.getInput().getType().getShape() == widening.getType().getShape()) {
    getInputMutable().assign(widening.getInput());
    return getResult();
  }
  // Codes survive a round trip through f32 with the same scale and zero point.
  auto previous = getInput().getDefiningOp<DequantizeOp>();
  if (previous && previous.getInput().getType() == getType() &&
      previous.getType().getElementType().isF32())
    return previous.getInput();
  return {};
}

} // namespace mlir::norm
