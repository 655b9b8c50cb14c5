#include "Dialect/OpSupport.h"

#include "Functions/Table.h"
#include "NormDialect/Constants.h"
#include "mlir/IR/Matchers.h"

namespace mlir::norm {
namespace {

using normfunctions::Parameters;

const normfunctions::FunctionRow &rowOf(ActivationAttr function) {
  return *findRow(normfunctions::kFunctions, int32_t(function.getKind()));
}

bool changesNothing(ActivationAttr function) {
  const Parameters parameters = rowOf(function).parameters;
  return (parameters == Parameters::Slope && function.getAlpha() == 1) ||
         (parameters == Parameters::Bounds && function.getAlpha() == -INFINITY &&
          function.getBeta() == INFINITY);
}

} // namespace

RuntimeCall elementwiseCall(int32_t kind, ActivationAttr activation) {
  return {NORM_OP_ELEMENTWISE, NormElementwiseDesc{.kind = kind,
                                                   .activation = toRuntime(activation),
                                                   .activationBeta = toFunction(activation).beta}};
}

Operation *createFunctionOp(OpBuilder &builder, Location location, ActivationAttr function,
                            Value input, Type result) {
  const normfunctions::FunctionRow &row = rowOf(function);
  OperationState state(location, "norm." + std::string(row.mnemonic), input, result);
  const bool isBounds = row.parameters == Parameters::Bounds;
  if (countOf(row.parameters) > 0)
    state.addAttribute(isBounds ? "low" : "alpha", function.getAlphaAttr());
  if (countOf(row.parameters) > 1)
    state.addAttribute(isBounds ? "high" : "beta", function.getBetaAttr());
  return builder.create(state);
}

LogicalResult detail::verifyFunction(ActivationOp op) {
  const char *fault = findFault(toFunction(op.asActivation()));
  return fault ? op.emitOpError(fault) : success();
}

OpFoldResult detail::foldFunction(ActivationOp op) {
  const Value input = op->getOperand(0);
  const ActivationAttr function = op.asActivation();
  auto before = input.getDefiningOp<ActivationOp>();
  const bool isRepeated =
      rowOf(function).isIdempotent && before && before.asActivation() == function;
  return input.getType() == op->getResult(0).getType() && (isRepeated || changesNothing(function))
             ? input
             : Value();
}

RangeRole detail::getFunctionRange(ActivationOp op) {
  using normfunctions::Range;
  const Range range = rowOf(op.asActivation()).range;
  return range == Range::Follows    ? RangeRole::Follows
         : range == Range::Computes ? RangeRole::Computes
                                    : RangeRole::Grows;
}

OpFoldResult detail::foldNeutral(Operation *op, int32_t kind) {
  const normfunctions::BinaryRow &row = *findRow(normfunctions::kBinaries, kind);
  for (unsigned kept = 0; row.neutral && kept < (row.commutes ? 2U : 1U); ++kept)
    if (op->getOperand(kept).getType() == op->getResult(0).getType() &&
        uniformValue(op->getOperand(1 - kept)) == row.neutral)
      return op->getOperand(kept);
  return {};
}

RangeRole detail::getBinaryRange(Operation *op, int32_t kind) {
  using normfunctions::Growth;
  const Growth growth = findRow(normfunctions::kBinaries, kind)->growth;
  const bool grows = growth == Growth::Always || (growth == Growth::OfOneOperandTwice &&
                                                  op->getOperand(0) == op->getOperand(1));
  return grows ? RangeRole::Grows : RangeRole::Computes;
}

LogicalResult detail::verifyBroadcast(Operation *op) {
  for (unsigned later = 1; later < op->getNumOperands(); ++later)
    for (Value earlier : op->getOperands().take_front(later)) {
      RankedTensorType lhs = tensorType(earlier), rhs = tensorType(op->getOperand(later));
      if (lhs.getRank() != rhs.getRank())
        return op->emitOpError() << "operands have ranks " << lhs.getRank() << " and "
                                 << rhs.getRank();
      for (auto [first, second] : llvm::zip_equal(lhs.getShape(), rhs.getShape()))
        if (first != 1 && second != 1 && conflict(first, second))
          return op->emitOpError() << "cannot broadcast " << lhs << " with " << rhs;
    }
  return success();
}

SmallVector<Size> broadcastSizes(ValueRange tensors, const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(tensors.front());
  SmallVector<int64_t> declared(tensorType(tensors.front()).getShape());
  for (Value next : tensors.drop_front())
    for (auto [size, shown, other, otherShown] :
         llvm::zip_equal(sizes, declared, resolver.sizesOf(next), tensorType(next).getShape())) {
      size = broadcastSize(shown, size, otherShown, other);
      shown = shown == 1 || otherShown > 1 ? otherShown : shown;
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

} // namespace mlir::norm
