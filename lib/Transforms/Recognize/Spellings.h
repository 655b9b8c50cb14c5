// The patterns of --norm-recognize, and what they match their pieces with.
#pragma once

#include "Analysis/KnownSizes.h"
#include "NormDialect/Constants.h"

namespace mlir::norm {

void addActivationSpellings(RewritePatternSet &patterns);
void addArithmeticSpellings(RewritePatternSet &patterns);
void addAttentionSpellings(RewritePatternSet &patterns, KnownSizes &sizes);
void addNormSpellings(RewritePatternSet &patterns, KnownSizes &sizes);
void addShapeSpellings(RewritePatternSet &patterns, KnownSizes &sizes);

/// Makes a pattern of a function that needs to compare sizes.
template <class Op>
void addPattern(RewritePatternSet &patterns, KnownSizes &sizes,
                LogicalResult (*rewrite)(Op, PatternRewriter &, KnownSizes &)) {
  struct Pattern : OpRewritePattern<Op> {
    Pattern(MLIRContext *context, KnownSizes &sizes, decltype(rewrite) function)
        : OpRewritePattern<Op>(context), sizes(sizes), function(function) {}
    LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
      return function(op, rewriter, sizes);
    }
    KnownSizes &sizes;
    decltype(rewrite) function;
  };
  patterns.add<Pattern>(patterns.getContext(), sizes, rewrite);
}

/// The op that made `value`, if it has no activation, and rounds to the float type that it reads.
template <class Op> Op plainOp(Value value) {
  Op op = value ? value.getDefiningOp<Op>() : nullptr;
  if (!op)
    return nullptr;
  if constexpr (requires { op.getActivation(); })
    if (op.getActivation())
      return nullptr;
  Type element = tensorType(value).getElementType();
  auto keepsType = [&](OpOperand &operand) {
    Type given = tensorType(operand.get()).getElementType();
    return given == element || (given.isFloat() && constantOf(operand.get()));
  };
  return element.isFloat() && llvm::all_of(tensorOperands(op), keepsType) ? op : nullptr;
}

/// A tensor, and the number that a binary op combines it with. Null if there is no match.
struct WithNumber {
  Value tensor;
  float number = 0;

  Value ifNumberIs(float wanted) const { return number == wanted ? tensor : nullptr; }
};

/// The number is on the right, unless the order does not matter.
template <class Op> WithNumber matchNumber(Value value) {
  constexpr bool kCommutes = llvm::is_one_of<Op, AddOp, MulOp, MinOp, MaxOp>::value;
  Op op = plainOp<Op>(value);
  for (unsigned index = 0; op && index < (kCommutes ? 2U : 1U); ++index)
    if (std::optional<float> number = uniformValue(op->getOperand(1 - index));
        number && op->getOperand(index).getType() == value.getType())
      return {op->getOperand(index), *number};
  return {};
}

/// Of a formula that is nothing but this function of one operand. Null otherwise.
inline Value argumentOfStep(Value value, int32_t kind) {
  auto op = plainOp<FormulaOp>(value);
  if (!op || op.getInputs().size() != 1 || op.getSteps().size() != 1)
    return nullptr;
  const NormStep step = op.readSteps().front();
  return step.kind == kind && step.isBinary == 0 && step.operands[0] == 0 ? op.getInputs().front()
                                                                          : Value();
}

/// `value` as a number times x. The number is 1 if it is no such product.
inline std::pair<Value, double> asMultiple(Value value) {
  if (auto [x, factor] = matchNumber<MulOp>(value); x)
    return {x, factor};
  auto [x, divisor] = matchNumber<DivOp>(value);
  return x ? std::pair(x, 1. / divisor) : std::pair(value, 1.);
}

/// Of `value` = -x.
inline Value negatedTensor(Value value) {
  if (auto difference = plainOp<SubOp>(value); difference &&
                                               uniformValue(difference.getLhs()) == 0 &&
                                               difference.getRhs().getType() == value.getType())
    return difference.getRhs();
  return matchNumber<MulOp>(value).ifNumberIs(-1);
}

/// The dividend and the divisor of a / b, or of a * (1 / b). Null if it is neither.
inline std::pair<Value, Value> asQuotient(Value value) {
  if (auto quotient = plainOp<DivOp>(value))
    return {quotient.getLhs(), quotient.getRhs()};
  auto product = plainOp<MulOp>(value);
  for (unsigned index = 0; product && index < 2; ++index)
    if (auto reciprocal = plainOp<DivOp>(product->getOperand(index));
        reciprocal && uniformValue(reciprocal.getLhs()) == 1 &&
        reciprocal.getRhs().getType() == reciprocal.getType())
      return {product->getOperand(1 - index), reciprocal.getRhs()};
  return {};
}

} // namespace mlir::norm
