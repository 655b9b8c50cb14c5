// Linalg ops, named or generic, which are known by their maps and their body.
#include "Conversion/Linalg/Raise/Body.h"
#include "Conversion/Linalg/Raise/Rules.h"

namespace mlir::norm {
namespace {

/// For each axis of the result, its loop. Absent unless each parallel loop writes one.
std::optional<Axes> loopsOfResult(linalg::LinalgOp op, OpOperand &init) {
  const AffineMap written = op.getMatchingIndexingMap(&init);
  if (!written.isProjectedPermutation(/*allowZeroInResults=*/true))
    return std::nullopt;
  Axes loops;
  for (auto [index, size] : llvm::zip_equal(written.getResults(), op.getShape(&init))) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (!loop && size != 1)
      return std::nullopt;
    loops.push_back(loop ? int64_t{loop.getPosition()} : kBroadcast);
  }
  return loops;
}

class Reduction {
public:
  Reduction(linalg::LinalgOp op, unsigned result, Axes reduced, Body &body, Lanes &lanes)
      : accumulation(findAccumulation(op, result)), reduced(std::move(reduced)), body(body),
        lanes(lanes), raiser(lanes.raiser), init(body.read(*op.getDpsInitOperand(result))),
        element(tensorType(op->getResult(result)).getElementType()) {}

  Lane raise() {
    Operation *combiner = accumulation.combiner;
    if (!combiner)
      return refuse("it is no plain sum, maximum or minimum");
    const Lane term = body.of(accumulation.term);
    if (const Table constant = fold(term))
      return {.constant = constant};
    if (!element.isFloat())
      return refuse("normc does not compute on integers");
    if (!isa<arith::AddFOp, arith::MaximumFOp, arith::MinimumFOp>(combiner))
      return refuse("normc does not reduce with " + combiner->getName().getStringRef());
    const Placed compact = lanes.placed(term, element), start = lanes.placed(init, element);
    if (!compact || !start)
      return refuse(compact ? init.obstacle : term.obstacle);
    const Placed terms = spreadOverReduced(compact);
    if (!terms)
      return refuse("it has more than 8 loops");

    const std::optional<double> first = init.constant.uniform();
    if (element.isF64()) {
      using enum Widening;
      const bool isMoment = isa<arith::AddFOp>(combiner) && first == 0 &&
                            llvm::is_contained({Data, Square, Statistic}, term.widening);
      return {.placed = isMoment ? sum(terms) : Placed(),
              .widening = Statistic,
              .obstacle = "it computes in f64, and not just a mean or a variance about the mean"};
    }
    if (isa<arith::AddFOp>(combiner))
      return {.placed = first == 0 ? sum(terms) : raiser.binary<AddOp>(sum(terms), start)};
    if (isa<arith::MaximumFOp>(combiner)) {
      const Placed maxima = reduce(terms, ReduceKind::max);
      return {.placed = isLowest(first, element) ? maxima : raiser.binary<MaxOp>(maxima, start)};
    }
    const Placed minima =
        raiser.binary<MulOp>(reduce(raiser.binary<MulOp>(terms, -1), ReduceKind::max), -1);
    return {.placed =
                first && isLowest(-*first, element) ? minima : raiser.binary<MinOp>(minima, start)};
  }

private:
  Table fold(const Lane &term) {
    // Each term costs a pass over the result.
    constexpr int64_t kMostTerms = 1 << 20;
    if (!term.constant || !init.constant || !ShapedType::isStaticShape(body.loops()) ||
        countElements(body.loops()) > kMostTerms)
      return {};
    Table total = init.constant;
    const bool isTermFirst = accumulation.combiner->getOperand(0) == accumulation.term;
    SmallVector<std::vector<int64_t>> positions(body.loops().size());
    auto add = [&](Table::Index index) {
      for (auto [loop, at] : llvm::zip_equal(reduced, index))
        positions[loop].assign(1, at);
      const Table next = lanes.select(term, positions).constant;
      total = Table::ofScalarOp(accumulation.combiner,
                                {isTermFirst ? next : total, isTermFirst ? total : next});
      return total ? std::optional(0.) : std::nullopt;
    };
    auto sizeOf = [&](int64_t loop) { return body.loops()[loop]; };
    return Table::generate(llvm::map_to_vector(reduced, sizeOf), add) ? total : Table();
  }

  /// A term counts once for each step, also of a loop on which it does not depend.
  Placed spreadOverReduced(const Placed &terms) {
    SmallVector<Size> sizes(terms.rank(), 1);
    bool isBroadcast = false;
    for (int64_t loop : reduced)
      if (!terms.varies(loop) && body.loops()[loop] != 1) {
        sizes[loop] = body.loopSize(loop);
        isBroadcast = true;
      }
    return isBroadcast ? Placed{raiser.expanded(terms, sizes), axesInOrder(terms.rank())} : terms;
  }

  Placed reduce(const Placed &terms, ReduceKind kind) {
    Axes axes;
    for (int64_t loop : reduced)
      if (terms.varies(loop))
        axes.push_back(terms.axes[loop]);
    llvm::sort(axes);
    return axes.empty()
               ? terms
               : terms.with(raiser.infer<ReduceOp>(terms.tensor, kind, ArrayRef<int64_t>(axes)));
  }

  Placed sum(const Placed &terms) {
    const Placed sums = reduce(terms, ReduceKind::sum);
    if (sums.tensor != terms.tensor)
      lanes.averages[sums.tensor] = {
          reduce(terms, ReduceKind::mean).tensor,
          product(llvm::map_to_vector(reduced, [&](int64_t loop) { return body.loopSize(loop); }))};
    return sums;
  }

  Accumulation accumulation;
  Axes reduced;
  Body &body;
  Lanes &lanes;
  Raiser &raiser;
  Lane init;
  Type element;
};

Lane raiseResult(linalg::LinalgOp op, unsigned result, Body &body, Lanes &lanes) {
  const std::optional<Axes> written = loopsOfResult(op, *op.getDpsInitOperand(result));
  if (!written)
    return refuse("it writes only some elements of its result");
  const Axes reduced =
      llvm::filter_to_vector(llvm::seq(std::ssize(body.loops())),
                             [&](int64_t loop) { return !llvm::is_contained(*written, loop); });
  if (op.getNumReductionLoops() > 0)
    return Reduction(op, result, reduced, body, lanes).raise().viewed(*written);
  if (llvm::any_of(reduced, [&](int64_t loop) { return body.loops()[loop] != 1; }))
    return refuse("it writes an element of its result several times");
  return body.of(op.getBlock()->getTerminator()->getOperand(result)).viewed(*written);
}

} // namespace

Accumulation findAccumulation(linalg::LinalgOp op, unsigned result) {
  const Value total = op.getRegionOutputArgs()[result];
  Operation *combiner = op.getBlock()->getTerminator()->getOperand(result).getDefiningOp();
  if (!combiner || combiner->getNumOperands() != 2 || combiner->getNumResults() != 1 ||
      !llvm::is_contained(combiner->getOperands(), total))
    return {};
  return {combiner, combiner->getOperand(combiner->getOperand(0) == total ? 1 : 0)};
}

bool isElementOf(Value scalar, linalg::LinalgOp op, unsigned input) {
  if (Operation *cast = scalar.getDefiningOp();
      isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(cast) && !cast->hasAttr("roundingmode"))
    scalar = cast->getOperand(0);
  return scalar == op.getRegionInputArgs()[input];
}

bool isLowest(std::optional<double> number, Type element) {
  const APFloat lowest =
      APFloat::getLargest(cast<FloatType>(element).getFloatSemantics(), /*Negative=*/true);
  return number && *number <= lowest.convertToDouble();
}

SmallVector<Lane, 1> raiseStructured(linalg::LinalgOp op, Lanes &lanes) {
  auto refuseAll = [&](const Lane &lane) {
    return SmallVector<Lane, 1>(op->getNumResults(), lane);
  };
  if (!op.hasPureTensorSemantics())
    return refuseAll(refuse("it works on memrefs"));
  if (op.getNumReductionLoops() > 0 && isMemoryEffectFree(op)) {
    if (linalg::isaConvolutionOpInterface(op))
      return {raiseWindow(op, lanes)};
    if (linalg::isaContractionOpInterface(op))
      if (Lane product = raiseProduct(op, lanes); product.placed)
        return {product};
  }
  Body body(lanes, op);
  if (llvm::is_contained(body.loops(), 0))
    return refuseAll(refuse("it has no elements"));
  if (failed(body.run()))
    return refuseAll(refuse("its body has side effects"));
  return llvm::map_to_vector<1>(llvm::seq(op->getNumResults()), [&](unsigned result) {
    return raiseResult(op, result, body, lanes);
  });
}

} // namespace mlir::norm
