// Brings powers, sums and widened arithmetic to one form, and finds softmax.
#include "Transforms/Recognize/AffineFolding.h"
#include "Transforms/Recognize/Spellings.h"

#include <cmath>

namespace mlir::norm {
namespace {

ReduceOp reduction(Value value, ReduceKind kind) {
  auto op = plainOp<ReduceOp>(value);
  return op && op.getKind() == kind ? op : nullptr;
}

/// Of `value` = x * x.
Value rootOfSquare(Value value) {
  auto product = plainOp<MulOp>(value);
  return product && product.getLhs() == product.getRhs() ? product.getLhs() : nullptr;
}

LogicalResult recognizePower(PowOp op, PatternRewriter &rewriter) {
  auto [x, exponent] = matchNumber<PowOp>(op);
  if (exponent == 2) {
    rewriter.replaceOpWithNewOp<MulOp>(op, op.getType(), x, x, ActivationAttr());
    return success();
  }
  if (std::abs(exponent) != 0.5)
    return rewriter.notifyMatchFailure(op, "it is no square or square root");
  Value result = SqrtOp::create(rewriter, op.getLoc(), op.getType(), x);
  if (exponent < 0) {
    Value one =
        floatConstant(rewriter, op.getLoc(), SmallVector<int64_t>(op.getType().getRank(), 1), 1.F);
    result = DivOp::create(rewriter, op.getLoc(), op.getType(), one, result, ActivationAttr());
  }
  rewriter.replaceOp(op, result);
  return success();
}

LogicalResult dropMagnitude(MulOp square, PatternRewriter &rewriter) {
  Value x = argumentOfStep(rootOfSquare(square), NORM_ABS);
  if (auto larger = plainOp<MaxOp>(rootOfSquare(square));
      larger && negatedTensor(larger.getRhs()) == larger.getLhs())
    x = larger.getLhs();
  if (!x)
    return rewriter.notifyMatchFailure(square, "it is not the square of a magnitude");
  rewriter.modifyOpInPlace(square, [&] { square->setOperands({x, x}); });
  return success();
}

LogicalResult recognizeLength(SqrtOp op, PatternRewriter &rewriter) {
  ReduceOp sum = reduction(op.getInput(), ReduceKind::sum);
  Value x = sum ? rootOfSquare(sum.getInput()) : nullptr;
  if (!x)
    return rewriter.notifyMatchFailure(op, "it is not the root of a sum of squares");
  rewriter.replaceOpWithNewOp<ReduceOp>(op, op.getType(), x, ReduceKind::l2, sum.getAxes());
  return success();
}

LogicalResult mergeReductions(ReduceOp op, PatternRewriter &rewriter) {
  ReduceOp inner = reduction(op.getInput(), op.getKind());
  if (!inner || !inner->hasOneUse())
    return rewriter.notifyMatchFailure(op, "it is not all that follows a reduction of its kind");
  SmallVector<int64_t> axes;
  std::ranges::set_union(inner.getAxes(), op.getAxes(), std::back_inserter(axes));
  rewriter.replaceOpWithNewOp<ReduceOp>(op, op.getType(), inner.getInput(), op.getKind(), axes);
  return success();
}

template <class Op> LogicalResult recognizeMean(Op op, PatternRewriter &rewriter) {
  const auto [sums, number] = matchNumber<Op>(op);
  ReduceOp sum = reduction(sums, ReduceKind::sum);
  if (!sum || reduction(sum.getInput(), ReduceKind::sum))
    return rewriter.notifyMatchFailure(op, "it does not scale a whole sum");
  const auto sizes = llvm::map_to_vector(
      sum.getAxes(), [&](int64_t axis) { return sum.getInput().getType().getDimSize(axis); });
  const auto count = float(ShapedType::isStaticShape(sizes) ? countElements(sizes) : 0);
  if (count == 0 || number != (std::is_same_v<Op, MulOp> ? 1 / count : count))
    return rewriter.notifyMatchFailure(op, "it does not divide by the number of terms");
  rewriter.replaceOpWithNewOp<ReduceOp>(op, op.getType(), sum.getInput(), ReduceKind::mean,
                                        sum.getAxes());
  return success();
}

template <class Op> LogicalResult recognizeSoftmax(Op op, PatternRewriter &rewriter) {
  auto [powers, total] = asQuotient(op);
  ReduceOp sum = reduction(total, ReduceKind::sum);
  auto exponential = plainOp<ExpOp>(powers);
  auto shifted = exponential ? plainOp<SubOp>(exponential.getInput()) : nullptr;
  ReduceOp peak = shifted ? reduction(shifted.getRhs(), ReduceKind::max) : nullptr;
  if (!sum || !peak || sum.getInput() != powers || peak.getInput() != shifted.getLhs() ||
      sum.getAxes() != peak.getAxes() || sum.getAxes().size() != 1)
    return rewriter.notifyMatchFailure(op, "it is not exp(x - max) / sum along one axis");
  rewriter.replaceOpWithNewOp<SoftmaxOp>(op, op.getType(), peak.getInput(), sum.getAxes()[0]);
  return success();
}

/// These kernels compute in f32 and round once, whatever they read.
LogicalResult dropWidening(CastOp narrowing, PatternRewriter &rewriter) {
  Operation *op = narrowing.getInput().getDefiningOp();
  auto widening = isa_and_nonnull<ActivationOp, ReduceOp, SoftmaxOp>(op) && op->hasOneUse()
                      ? op->getOperand(0).getDefiningOp<CastOp>()
                      : nullptr;
  if (!widening || !widening.getType().getElementType().isF32() ||
      narrowing.getInput().getType() != narrowing.getType().clone(rewriter.getF32Type()) ||
      widening.getInput().getType() !=
          widening.getType().clone(narrowing.getType().getElementType()))
    return rewriter.notifyMatchFailure(narrowing, "it does not undo a cast before one op");
  Operation *narrow = rewriter.clone(*op);
  narrow->setOperand(0, widening.getInput());
  narrow->getResult(0).setType(narrowing.getType());
  rewriter.replaceOp(narrowing, narrow);
  return success();
}

} // namespace

void addArithmeticSpellings(RewritePatternSet &patterns) {
  patterns.add(recognizePower).add(dropMagnitude).add(recognizeLength).add(dropWidening);
  patterns.add(mergeReductions).add(recognizeMean<MulOp>).add(recognizeMean<DivOp>);
  patterns.add(recognizeSoftmax<MulOp>).add(recognizeSoftmax<DivOp>);
}

} // namespace mlir::norm
