#include "Dialect/OpSupport.h"

#include "NormDialect/Constants.h"
#include "mlir/IR/Matchers.h"

namespace mlir::norm {
namespace {

/// Drops a multiplication or a division by one.
template <class Op> OpFoldResult foldUnit(Op op, Value kept, Value unit) {
  if (!op.getActivation() && kept.getType() == op.getType() && uniformValue(unit) == 1)
    return kept;
  return {};
}

} // namespace

RuntimeCall elementwiseCall(int32_t kind, ActivationAttr activation) {
  return {NORM_OP_ELEMENTWISE,
          NormElementwiseDesc{.kind = kind, .activation = toRuntime(activation)}};
}

LogicalResult detail::verifyBroadcast(Operation *op) {
  RankedTensorType lhs = tensorType(op->getOperand(0)), rhs = tensorType(op->getOperand(1));
  if (lhs.getRank() != rhs.getRank())
    return op->emitOpError() << "operands have ranks " << lhs.getRank() << " and " << rhs.getRank();
  for (auto [first, second] : llvm::zip_equal(lhs.getShape(), rhs.getShape()))
    if (first != 1 && second != 1 && conflict(first, second))
      return op->emitOpError() << "cannot broadcast " << lhs << " with " << rhs;
  return success();
}

SmallVector<Size> detail::inferBroadcastSizes(Operation *op, const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(op->getOperand(0));
  SmallVector<Size> others = resolver.sizesOf(op->getOperand(1));
  ArrayRef<int64_t> lhs = tensorType(op->getOperand(0)).getShape();
  ArrayRef<int64_t> rhs = tensorType(op->getOperand(1)).getShape();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (lhs[axis] == 1 || (ShapedType::isStatic(rhs[axis]) && rhs[axis] != 1))
      sizes[axis] = others[axis];
    else if (ShapedType::isDynamic(lhs[axis]) && ShapedType::isDynamic(rhs[axis]))
      sizes[axis] = max(sizes[axis], others[axis]);
  }
  return sizes;
}

OperandRole detail::getBroadcastRole(Operation *op, unsigned index) {
  Value operand = op->getOperand(index);
  if (matchPattern(operand, m_Constant()) && !tensorType(operand).getEncoding())
    return OperandRole::Parameter;
  for (auto [size, full] :
       llvm::zip(tensorType(operand).getShape(), tensorType(op->getResult(0)).getShape()))
    if (size == 1 && full != 1)
      return OperandRole::Linear;
  return OperandRole::Data;
}

OpFoldResult ReluOp::fold(FoldAdaptor /*adaptor*/) {
  bool isRepeated = getInput().getDefiningOp<ReluOp>() && getInput().getType() == getType();
  return isRepeated ? getInput() : Value();
}

LogicalResult LeakyReluOp::verify() {
  return getAlpha().isFinite() ? success() : emitOpError("alpha must be finite");
}

OpFoldResult LeakyReluOp::fold(FoldAdaptor /*adaptor*/) {
  return getAlpha().isExactlyValue(1) && getInput().getType() == getType() ? getInput() : Value();
}

OpFoldResult MulOp::fold(FoldAdaptor /*adaptor*/) {
  if (OpFoldResult folded = foldUnit(*this, getLhs(), getRhs()))
    return folded;
  return foldUnit(*this, getRhs(), getLhs());
}

OpFoldResult DivOp::fold(FoldAdaptor /*adaptor*/) { return foldUnit(*this, getLhs(), getRhs()); }

} // namespace mlir::norm
