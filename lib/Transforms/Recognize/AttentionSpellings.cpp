// Attention: a matmul, maybe scaled and biased, a softmax of its rows, and another matmul.
#include "Transforms/Recognize/Spellings.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

namespace mlir::norm {
namespace {

bool isPlainProduct(MatmulOp op) { return op && !op.getBias() && !op.getTransposeLhs(); }

/// The matrices of a tensor may be numbered along other leading axes at each step.
class AttentionMatcher {
public:
  AttentionMatcher(MatmulOp last, KnownSizes &sizes) : last(last), sizes(sizes) {}

  bool match() {
    auto softmax = plainOp<SoftmaxOp>(beforeViews(last.getLhs()));
    if (!softmax || !softmax->hasOneUse() ||
        int64_t(softmax.getAxis()) != softmax.getType().getRank() - 1 ||
        !findScores(softmax.getInput()))
      return false;
    queries = withoutFactor(first.getLhs());
    keys = withoutFactor(first.getRhs());
    return std::isnormal(float(scale)) && haveSameBatch(queries, first) &&
           haveSameBatch(keys, first) && haveSameBatch(last.getRhs(), last) &&
           haveSameBatch(last.getLhs(), last) && chooseView();
  }

  void replace(PatternRewriter &rewriter) {
    ImplicitLocOpBuilder builder(rewriter.getFusedLoc({first.getLoc(), last.getLoc()}), rewriter);
    auto reshaped = [&](Value tensor, ArrayRef<int64_t> leading) -> Value {
      SmallVector<int64_t> shape(leading);
      llvm::append_range(shape, tensorType(tensor).getShape().take_back(2));
      if (!hasViews || ArrayRef(shape) == tensorType(tensor).getShape())
        return tensor;
      return ReshapeOp::create(builder, tensorType(tensor).clone(shape), tensor, ValueRange());
    };
    const Value rows = first.getTransposeRhs() ? keys : swapLastAxes(builder, keys);
    const Value q = reshaped(queries, view), k = reshaped(rows, view),
                v = reshaped(last.getRhs(), view);
    const auto added = llvm::map_to_vector(
        biases, [&](const Bias &bias) { return reshaped(bias.tensor, bias.leading); });
    SmallVector<int64_t> shape = view;
    llvm::append_range(shape, last.getType().getShape().take_back(2));
    const Value result =
        AttentionOp::create(builder, hasViews ? last.getType().clone(shape) : last.getType(), q, k,
                            v, added, APFloat(float(scale)), last.getTf32());
    rewriter.replaceOp(last, reshaped(result, leadingOf(last)));
  }

private:
  struct Bias {
    Value tensor, sum;
    SmallVector<int64_t> leading;
  };

  static ArrayRef<int64_t> leadingOf(Value tensor) {
    return tensorType(tensor).getShape().drop_back(2);
  }

  /// Whether a reshape only numbers the same matrices otherwise.
  static bool keepsMatrices(ReshapeOp op) {
    if (!op)
      return false;
    const RankedTensorType from = op.getInput().getType(), to = op.getType();
    return from.hasStaticShape() && to.hasStaticShape() &&
           std::min(from.getRank(), to.getRank()) >= 2 &&
           from.getShape().take_back(2) == to.getShape().take_back(2);
  }

  Value beforeViews(Value tensor) {
    while (tensor.hasOneUse() && keepsMatrices(plainOp<ReshapeOp>(tensor))) {
      tensor = tensor.getDefiningOp()->getOperand(0);
      hasViews = true;
    }
    return tensor;
  }

  Value withoutFactor(Value tensor) {
    const auto [x, factor] = asMultiple(tensor);
    scale *= factor;
    return x;
  }

  /// A scale after a bias would have to scale that too.
  bool findScores(Value scores) {
    scores = beforeViews(scores);
    if (!scores.hasOneUse())
      return false;
    if (auto sum = plainOp<AddOp>(scores); sum && biases.size() < NORM_MAX_ATTENTION_BIASES) {
      const int64_t lastAxis = sum.getType().getRank() - 1;
      for (unsigned index : {0, 1}) {
        const Value term = sum->getOperand(index), bias = sum->getOperand(1 - index);
        if (!sizes.haveSameShape(term, sum) || !sizes.areEqual(bias, lastAxis, sum, lastAxis))
          continue;
        biases.push_back({bias, sum, {}});
        if (findScores(term))
          return true;
        biases.pop_back();
      }
      return false;
    }
    const auto [product, factor] = asMultiple(scores);
    first = plainOp<MatmulOp>(beforeViews(product));
    scale = factor;
    return isPlainProduct(first) && first->hasOneUse() && product.hasOneUse();
  }

  bool haveSameBatch(Value operand, Value result) const {
    return tensorType(operand).getRank() == tensorType(result).getRank() &&
           llvm::all_of(llvm::seq(std::ssize(leadingOf(result))),
                        [&](int64_t axis) { return sizes.areEqual(operand, axis, result, axis); });
  }

  /// The leading axes of the sum that has most, if those of each other sum are groups of them.
  bool chooseView() {
    view.assign(leadingOf(first));
    for (const Bias &bias : biases)
      if (leadingOf(bias.sum).size() > view.size())
        view.assign(leadingOf(bias.sum));
    auto isStatic = [](Value tensor) { return tensorType(tensor).hasStaticShape(); };
    if (!hasViews)
      return true;
    return llvm::all_of(ArrayRef<Value>{queries, keys, last.getRhs()}, isStatic) &&
           llvm::all_of(biases, [&](Bias &bias) { return isStatic(bias.tensor) && regroup(bias); });
  }

  bool regroup(Bias &bias) const {
    for (auto [full, own] : llvm::zip_equal(leadingOf(bias.sum), leadingOf(bias.tensor))) {
      int64_t covered = 1;
      while (covered < full && bias.leading.size() < view.size()) {
        const int64_t size = view[bias.leading.size()];
        bias.leading.push_back(own == 1 ? 1 : size);
        covered *= size;
      }
      if (covered != full)
        return false;
    }
    bias.leading.resize(view.size(), 1);
    return true;
  }

  /// PyTorch's exporter transposes the keys between two reshapes.
  Value swapLastAxes(ImplicitLocOpBuilder &builder, Value tensor) {
    auto axes = llvm::to_vector(llvm::seq(tensorType(tensor).getRank()));
    std::swap(axes.end()[-2], axes.back());
    const RankedTensorType type =
        tensorType(tensor).clone(applyPermutation(tensorType(tensor).getShape(), axes));
    auto outer = plainOp<ReshapeOp>(tensor);
    if (!keepsMatrices(outer))
      return builder.createOrFold<TransposeOp>(type, tensor, axes);
    return builder.createOrFold<ReshapeOp>(type, swapLastAxes(builder, outer.getInput()),
                                           ValueRange());
  }

  MatmulOp first, last;
  KnownSizes &sizes;
  Value queries, keys;
  double scale = 1;
  SmallVector<Bias, NORM_MAX_ATTENTION_BIASES> biases;
  SmallVector<int64_t> view;
  bool hasViews = false;
};

LogicalResult recognizeAttention(MatmulOp op, PatternRewriter &rewriter, KnownSizes &sizes) {
  AttentionMatcher matcher(op, sizes);
  if (!isPlainProduct(plainOp<MatmulOp>(op)) || op.getTransposeRhs() || !matcher.match())
    return rewriter.notifyMatchFailure(op, "it does not weigh values by the softmax of a product");
  matcher.replace(rewriter);
  return success();
}

} // namespace

void addAttentionSpellings(RewritePatternSet &patterns, KnownSizes &sizes) {
  addPattern(patterns, sizes, recognizeAttention);
}

} // namespace mlir::norm
