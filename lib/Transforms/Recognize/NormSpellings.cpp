// Instance, group and layer norm, and L2 normalisation. Each has a root of a reduction, so the
// search starts there: back to the tensor that was measured, and on to the op that completes its
// norm.
#include "Transforms/Recognize/AffineFolding.h"
#include "Transforms/Recognize/NormAlgebra.h"
#include "Transforms/Recognize/Spellings.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::norm {
namespace {

/// The pieces that are reached from `start`, nearest first, and the ops at which they end.
template <class Neighbours>
SmallVector<Operation *> piecesAround(Operation *start, Neighbours neighboursOf) {
  constexpr size_t kMostPieces = 40;
  SetVector<Operation *> found;
  found.insert(start);
  for (size_t next = 0; next < found.size(); ++next)
    if (next == 0 || isPieceOfNorm(found[next]))
      for (Operation *neighbour : neighboursOf(found[next]))
        if (neighbour && found.size() < kMostPieces)
          found.insert(neighbour);
  return {found.begin(), found.end()};
}

/// What a reduction may have measured, the earliest first: its input without the square and the
/// mean, or anything of which that is a view or a wider copy.
SmallVector<Value> findMeasured(ReduceOp reduce) {
  SmallVector<Value> found{reduce.getInput()};
  bool isSquared = reduce.getKind() != ReduceKind::l2, isCentred = true;
  while (Operation *op = found.back().getDefiningOp()) {
    if (!isPieceOfNorm(op))
      break;
    if (isa<MulOp>(op) && op->getOperand(0) == op->getOperand(1) && std::exchange(isSquared, false))
      found.clear();
    else if (!isa<ReshapeOp, TransposeOp>(op) &&
             !(isa<CastOp>(op) && tensorType(found.back()).getElementType().isF32()) &&
             !(isa<SubOp>(op) && std::exchange(isCentred, false)))
      break;
    found.push_back(op->getOperand(0));
  }
  return llvm::to_vector(llvm::reverse(found));
}

/// Looks for a norm of one tensor, with its channels on one axis.
class NormMatcher {
public:
  NormMatcher(Value x, int64_t channelAxis, const Digits &reduced, DigitTracer &tracer)
      : x(x), type(tensorType(x)), channelAxis(channelAxis), channels(type.getDimSize(channelAxis)),
        tracer(tracer), algebra(x, channelAxis, reduced, tracer) {
    const Indexing all = *tracer.indexingOf(x);
    Digits spatial, ofChannels, others;
    for (int64_t axis = 1; axis < type.getRank(); ++axis)
      if (axis != channelAxis)
        spatial.append(all[axis]);
    for (const Digit &digit : reduced)
      (digit.axis == channelAxis ? ofChannels : others).push_back(digit);
    if (ofChannels == all[channelAxis] && (others.empty() || others == spatial))
      isAcrossSpatial = !others.empty();
    if (type.getRank() >= 3 && type.getRank() <= 5 && channels >= 1 &&
        channels <= kMostConstantChannels && others == spatial &&
        (ofChannels.empty() || (ofChannels.size() == 1 && ofChannels[0].stride == 1)))
      groups = ofChannels.empty() ? channels : channels / ofChannels[0].size;
  }

  struct Match {
    NormForm form;
    Operation *last;
    SmallVector<Location> locations;
    bool isLayerNorm;
  };

  std::optional<Match> match(ArrayRef<Operation *> pieces) {
    if (!groups && !isAcrossSpatial)
      return std::nullopt;
    for (Operation *piece : pieces) {
      std::optional<NormForm> form = isPlainArithmetic(piece) ? formOf(piece) : std::nullopt;
      if (!form)
        continue;
      Match found{*form, piece, {piece->getLoc()}, form->divisor.isCentred && !groups};
      while (std::optional<NormForm> longer = continued(found.last)) {
        found.form = *longer;
        found.last = *found.last->user_begin();
        found.locations.push_back(found.last->getLoc());
      }
      return found;
    }
    return std::nullopt;
  }

  void replace(const Match &found, PatternRewriter &rewriter, KnownSizes &sizes) {
    rewriter.setInsertionPoint(found.last);
    rewriter.replaceOp(found.last, emit(found.form, found.last->getResult(0),
                                        rewriter.getFusedLoc(found.locations), rewriter, sizes));
  }

private:
  std::optional<NormForm> formOf(Operation *op) {
    std::optional<NormForm> form = algebra.formOf(op->getResult(0));
    const bool isOfPixels =
        isAcrossSpatial == false && channels >= 1 && channels <= kMostConstantChannels;
    return form && (form->divisor.isCentred ? groups || isOfPixels : isAcrossSpatial.has_value())
               ? form
               : std::nullopt;
  }

  /// The form with the next view, cast, scale or shift, if the norm can take that too.
  std::optional<NormForm> continued(Operation *op) {
    Operation *next = op->hasOneUse() ? *op->user_begin() : nullptr;
    isRounded |= isa<CastOp>(op) && !tensorType(op->getResult(0)).getElementType().isF32();
    if (!isa_and_nonnull<ReshapeOp, TransposeOp>(next) && (isRounded || !isPlainArithmetic(next)))
      return std::nullopt;
    const std::optional<NormForm> form = formOf(next);
    // The network may yet be set to f16, where only an op of its own could keep such a result.
    auto largest = [](const ChannelNumbers &numbers) {
      return std::max(*llvm::max_element(numbers), -*llvm::min_element(numbers));
    };
    constexpr double kSmallestHalf = 0x1p-14, kLargestHalf = 65504;
    return form && largest(form->scale) >= kSmallestHalf &&
                   std::max(largest(form->scale), largest(form->bias)) <= kLargestHalf
               ? form
               : std::nullopt;
  }

  Value emit(const NormForm &form, Value replaced, Location location, PatternRewriter &rewriter,
             KnownSizes &sizes) {
    ImplicitLocOpBuilder builder(location, rewriter);
    const Type element = tensorType(replaced).getElementType();
    auto vector = [&](Value tensor, const ChannelNumbers &numbers, int64_t length) -> Value {
      if (tensor)
        return builder.createOrFold<ReshapeOp>(tensorType(tensor).clone({channels}), tensor,
                                               ValueRange());
      return floatConstant(builder, location, length,
                           std::vector<float>(numbers.begin(), numbers.end()));
    };
    auto transposed = [&](Value tensor, ArrayRef<int64_t> axes) -> Value {
      const RankedTensorType from = tensorType(tensor);
      return builder.createOrFold<TransposeOp>(from.clone(applyPermutation(from.getShape(), axes)),
                                               tensor, axes);
    };
    auto axes = llvm::to_vector(llvm::seq(type.getRank()));
    std::rotate(axes.begin() + 1, axes.begin() + channelAxis, axes.begin() + channelAxis + 1);
    const Value image = transposed(x, axes);
    const RankedTensorType imageType = tensorType(image).clone(element);

    Value result;
    if (form.divisor.isCentred) {
      const Value scale = vector(form.scaleTensor, form.scale, channels);
      const Value bias = vector(form.biasTensor, form.bias, channels);
      const FloatAttr epsilon = builder.getF32FloatAttr(form.divisor.epsilon);
      if (groups)
        result = InstanceNormOp::create(builder, imageType, image, scale, bias, Value(), epsilon,
                                        groups == channels ? IntegerAttr()
                                                           : builder.getI64IntegerAttr(*groups),
                                        ActivationAttr(), ActivationAttr());
      else
        result = LayerNormOp::create(builder, imageType, image, scale, bias, epsilon);
    } else {
      const bool isPlain = !form.scaleTensor && form.scale == ChannelNumbers{1};
      const Value weight =
          isPlain ? Value() : vector(form.scaleTensor, form.scale, std::ssize(form.scale));
      result = L2NormalizeOp::create(
          builder, imageType, convertElements(builder, location, image, element), weight,
          APFloat(form.divisor.epsilon), form.divisor.place, *isAcrossSpatial);
    }
    result = transposed(result, invertPermutationVector(axes));
    sizes.record(result, x);
    for (Operation *view : tracer.viewsBefore(replaced)) {
      Operation *copy = builder.clone(*view);
      copy->setOperand(0, result);
      result = copy->getResult(0);
      result.setType(tensorType(result).clone(element));
      sizes.record(result, view->getResult(0));
    }
    return result;
  }

  Value x;
  RankedTensorType type;
  int64_t channelAxis, channels;
  DigitTracer &tracer;
  NormAlgebra algebra;
  /// Each is absent unless the reduction suits that kind of norm.
  std::optional<int64_t> groups;
  std::optional<bool> isAcrossSpatial;
  bool isRounded = false;
};

template <class Op>
LogicalResult recognizeNorm(Op root, PatternRewriter &rewriter, KnownSizes &sizes) {
  if constexpr (std::is_same_v<Op, ReduceOp>)
    if (root.getKind() != ReduceKind::l2)
      return rewriter.notifyMatchFailure(root, "it takes no root");
  const SmallVector<Operation *> before = piecesAround(root, [](Operation *op) {
    return llvm::map_range(op->getOperands(),
                           [](Value operand) { return operand.getDefiningOp(); });
  });
  const auto *found = llvm::find_if(before, llvm::IsaPred<ReduceOp>);
  if (found == before.end())
    return rewriter.notifyMatchFailure(root, "it is not the root of a reduction");
  auto reduce = cast<ReduceOp>(*found);
  const SmallVector<Operation *> after =
      piecesAround(root, [](Operation *op) { return op->getUsers(); });

  for (Value x : findMeasured(reduce)) {
    const RankedTensorType type = tensorType(x);
    DigitTracer tracer(x, sizes);
    const std::optional<Indexing> measured = tracer.indexingOf(reduce.getInput());
    if (!measured || type.getRank() < 2 || llvm::is_contained(type.getShape(), 0))
      continue;
    const Digits reduced = reducedDigits(reduce, *measured);
    SetVector<int64_t> channelAxes;
    channelAxes.insert_range(ArrayRef<int64_t>{1, type.getRank() - 1});
    if (reduced.size() == 1 && reduced[0].axis > 0)
      channelAxes.insert(reduced[0].axis);
    // At rank 3 a layer norm is an instance norm along the other axis. Its scale tells which.
    auto rank = [](const NormMatcher::Match &match) {
      return 2 * match.locations.size() + (match.isLayerNorm ? 0 : 1);
    };
    std::optional<std::pair<NormMatcher, NormMatcher::Match>> best;
    for (int64_t axis : channelAxes) {
      NormMatcher matcher(x, axis, reduced, tracer);
      if (const auto match = matcher.match(after);
          match && (!best || rank(*match) > rank(best->second)))
        best.emplace(matcher, *match);
    }
    if (best) {
      best->first.replace(best->second, rewriter, sizes);
      return success();
    }
  }
  return rewriter.notifyMatchFailure(root, "nothing that follows is a norm of what was measured");
}

/// A norm of x reshaped to [N, G, ...] is a group norm of x, reshaped.
LogicalResult recognizeGroupNorm(InstanceNormOp op, PatternRewriter &rewriter, KnownSizes &sizes) {
  auto view = plainOp<ReshapeOp>(op.getInput());
  if (!view || view.getType() != op.getType() || op.getResidual())
    return rewriter.notifyMatchFailure(op, "it does not follow a reshape");
  Value x = view.getInput();
  ArrayRef<int64_t> shape = tensorType(x).getShape();
  int64_t rows = view.getType().getDimSize(1);
  if (shape.size() < 3 || shape.size() > 5 || rows < 1 || shape[1] < 1 || shape[1] % rows != 0 ||
      !sizes.areEqual(x, 0, view, 0))
    return rewriter.notifyMatchFailure(op, "the reshape does not group whole channels of a sample");
  Value scale = op.getScale(), bias = op.getBias();
  IntegerAttr groups = op.getGroupsAttr();
  if (shape[1] != rows) {
    if (shape[1] > kMostConstantChannels)
      return rewriter.notifyMatchFailure(op, "there are too many channels");
    if (!constantOf(scale) || !constantOf(bias))
      return rewriter.notifyMatchFailure(op, "the groups' scale or bias is not constant");
    for (Value *parameter : {&scale, &bias}) {
      std::vector<float> repeated;
      for (float value : readFloats(constantOf(*parameter)))
        repeated.insert(repeated.end(), shape[1] / rows, value);
      *parameter = floatConstant(rewriter, op.getLoc(), shape[1], repeated);
    }
    groups = groups ? groups : rewriter.getI64IntegerAttr(rows);
  }
  Value norm =
      InstanceNormOp::create(rewriter, op.getLoc(), x.getType(), x, scale, bias, Value(),
                             op.getEpsilonAttr(), groups, op.getActivationAttr(), ActivationAttr());
  sizes.record(norm, x);
  rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), norm, view.getSizes());
  return success();
}

} // namespace

void addNormSpellings(RewritePatternSet &patterns, KnownSizes &sizes) {
  addPattern(patterns, sizes, recognizeNorm<SqrtOp>);
  addPattern(patterns, sizes, recognizeNorm<ReduceOp>);
  addPattern(patterns, sizes, recognizeGroupNorm);
}

} // namespace mlir::norm
