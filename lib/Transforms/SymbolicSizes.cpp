#include "Transforms/SymbolicSizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::norm {
namespace {

bool holdsSizes(Type type) { return type.isIndex() || type.isInteger(64); }

} // namespace

SymbolicSizes::SymbolicSizes(Operation *function)
    : builder(function->getLoc(), function->getContext(), static_cast<Listener *>(this)),
      resolver(&builder) {
  builder.setInsertionPointToEnd(&scratch);
  function->walk([&](Operation *op) {
    if (auto compute = dyn_cast<ComputeOp>(op))
      recordResultSizes(compute, resolver);
    else
      record(op);
  });
}

std::optional<int64_t> SymbolicSizes::ratio(Value larger, Value smaller, size_t axis) {
  Term to = termOf(resolver.sizesOf(larger)[axis]), from = termOf(resolver.sizesOf(smaller)[axis]);
  int64_t Term::*leading = from.factor != 0 ? &Term::factor : &Term::offset;
  if (from.*leading < 1)
    return std::nullopt;
  int64_t count = to.*leading / from.*leading;
  return count > 0 && transformed(from, count, 0) == to ? std::optional(count) : std::nullopt;
}

SmallVector<SymbolicSizes::Term> SymbolicSizes::termsOf(Value tensor) {
  return llvm::map_to_vector(resolver.sizesOf(tensor),
                             [&](const Size &size) { return termOf(size); });
}

void SymbolicSizes::notifyOperationInserted(Operation *op, OpBuilder::InsertPoint /*previous*/) {
  record(op);
}

void SymbolicSizes::record(Operation *op) {
  if (op->getNumResults() == 1 && holdsSizes(op->getResult(0).getType()))
    if (std::optional<Term> term = evaluate(op))
      terms[op->getResult(0)] = *term;
}

std::optional<SymbolicSizes::Term> SymbolicSizes::evaluate(Operation *op) {
  if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
    return Term{.offset = constant.getSExtValue()};
  if (isa<arith::IndexCastOp>(op) && holdsSizes(op->getOperand(0).getType()))
    return termOf(op->getOperand(0));
  if (isa<arith::FPToSIOp>(op))
    return evaluateScaled(op->getOperand(0));
  if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp, arith::MinSIOp,
          arith::MaxSIOp>(op))
    return evaluateBinary(op);

  auto dim = dyn_cast<tensor::DimOp>(op);
  auto type = dim ? dyn_cast<RankedTensorType>(dim.getSource().getType()) : nullptr;
  int64_t axis = type ? dim.getConstantIndex().value_or(-1) : -1;
  if (axis < 0 || axis >= type.getRank())
    return std::nullopt;
  if (!type.isDynamicDim(axis) || dim.getSource().getDefiningOp<ComputeOp>())
    return type.isDynamicDim(axis) ? termOf(resolver.sizesOf(dim.getSource())[axis])
                                   : Term{.offset = type.getDimSize(axis)};
  return givenSizes.try_emplace({dim.getSource(), axis}, newUnknown()).first->second;
}

std::optional<SymbolicSizes::Term> SymbolicSizes::evaluateBinary(Operation *op) {
  Term left = termOf(op->getOperand(0)), right = termOf(op->getOperand(1));
  // This puts a constant on the right.
  if (op->hasTrait<OpTrait::IsCommutative>() && left < right)
    std::swap(left, right);
  if (right.factor == 0 && isa<arith::AddIOp>(op))
    return transformed(left, 1, right.offset);
  if (right.factor == 0 && isa<arith::SubIOp>(op) && right.offset != INT64_MIN)
    return transformed(left, 1, -right.offset);
  if (right.factor == 0 && isa<arith::MulIOp>(op))
    return transformed(left, right.offset, 0);
  if (right.factor == 0 && isa<arith::DivSIOp>(op) && right.offset > 0 &&
      left.factor % right.offset == 0 && left.offset % right.offset == 0)
    return Term{left.unknown, left.factor / right.offset, left.offset / right.offset};
  if (left == right && isa<arith::MinSIOp, arith::MaxSIOp>(op))
    return left;
  return operations.try_emplace({op->getName().getStringRef(), left, right}, newUnknown())
      .first->second;
}

// Recognises Size::scaled by a whole number. That is exact up to 2^24, beyond which a resize's own
// coordinates are not.
std::optional<SymbolicSizes::Term> SymbolicSizes::evaluateScaled(Value real) {
  APFloat scale(1.0F);
  if (!real.getType().isF32())
    return std::nullopt;
  if (auto product = real.getDefiningOp<arith::MulFOp>();
      product && matchPattern(product.getRhs(), m_ConstantFloat(&scale)))
    real = product.getLhs();
  auto size = real.getDefiningOp<arith::SIToFPOp>();
  constexpr float kLargestExact = 1 << 24;
  if (!size || !scale.isInteger() || std::abs(scale.convertToFloat()) > kLargestExact)
    return std::nullopt;
  return transformed(termOf(size.getIn()), int64_t(scale.convertToFloat()), 0);
}

std::optional<SymbolicSizes::Term> SymbolicSizes::transformed(Term term, int64_t factor,
                                                              int64_t offset) {
  std::optional<int64_t> newFactor = llvm::checkedMul(term.factor, factor);
  std::optional<int64_t> newOffset = llvm::checkedMulAdd(term.offset, factor, offset);
  if (!newFactor || !newOffset)
    return std::nullopt;
  return Term{*newFactor == 0 ? 0 : term.unknown, *newFactor, *newOffset};
}

SymbolicSizes::Term SymbolicSizes::termOf(Value scalar) {
  return terms.try_emplace(scalar, newUnknown()).first->second;
}

SymbolicSizes::Term SymbolicSizes::termOf(const Size &size) {
  return size.isStatic() ? Term{.offset = size.staticValue()} : termOf(size.dynamicValue());
}

} // namespace mlir::norm
