// What the runtime checks when it prepares an op, as `cf.assert`. Upstream's ops check nothing.
#include "Conversion/Linalg/Lowering.h"
#include "Dialect/OpSupport.h"
#include "Dialect/Window.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::norm {
namespace {

class SizeAssertions {
public:
  SizeAssertions(ComputeOp op, Lowering &emit) : op(op), emit(emit), result(emit.resultSizes) {}

  void add() {
    TypeSwitch<Operation *>(op)
        .Case<ApplyOp, AttentionOp, GatherOp, GridSampleOp, LayerNormOp, RoiAlignOp, ConcatOp,
              ConvolutionOp, ConvolutionTransposeOp, FusedConvolutionOp, InstanceNormOp,
              L2NormalizeOp, MatmulOp, PadOp, PoolOp, ReshapeOp, ResizeOp, RoiPoolOp, StatisticsOp,
              StridedCopyOp>([&](auto typed) { check(typed); })
        .Case<AddOp, SubOp, MulOp, DivOp, MinOp, MaxOp, PReluOp, PowOp, FormulaOp>(
            [&](Operation *) {
              for (Value operand : op->getOperands())
                requireBroadcast(sizesOf(operand), result, "its operands cannot be broadcast");
            });
    for (OpResult each : op->getResults())
      for (auto [size, declared] :
           llvm::zip_equal(op.inferResultSizes(each.getResultNumber(), emit.resolver),
                           tensorType(each).getShape()))
        if (ShapedType::isStatic(declared))
          require({equal(size, declared)}, "its result does not have the declared size");
        else if (size.isStatic() || !size.dynamicValue().getDefiningOp<tensor::DimOp>())
          require({atLeast(size, 0)}, "its result has a negative size");
  }

private:
  SmallVector<Size> sizesOf(Value tensor) const { return emit.resolver.sizesOf(tensor); }
  Value equal(const Size &a, const Size &b) { return isEqual(emit, a, b); }
  Value atLeast(const Size &size, const Size &least) {
    Value first = size.materialize(emit);
    return emit.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sge, first,
                                            least.materialize(emit));
  }
  Value both(Value a, Value b) { return emit.createOrFold<arith::AndIOp>(a, b); }
  Value isResultEmpty() { return equal(product(result), 0); }

  void require(ArrayRef<Value> alternatives, StringRef failure) {
    assertAny(emit, alternatives,
              op->getName().stripDialect() + " '" + nodeName(op.getLoc()) + "': " + failure);
  }

  void requireEqual(ArrayRef<Size> sizes, ArrayRef<Size> others, StringRef failure) {
    for (auto [size, other] : llvm::zip_equal(sizes, others))
      require({equal(size, other)}, failure);
  }

  /// The last axes meet.
  void requireBroadcast(ArrayRef<Size> sizes, ArrayRef<Size> full, StringRef failure) {
    for (auto [size, other] : llvm::zip_equal(sizes, full.take_back(sizes.size())))
      require({equal(size, other), equal(size, 1)}, failure);
  }

  void requirePerChannel(Value vector, const Size &channels) {
    if (vector)
      requireEqual(sizesOf(vector), channels, "a parameter does not have one value per channel");
  }

  void requireNorm(const Size &channels, Value scale, Value bias, std::optional<uint64_t> groups) {
    requirePerChannel(scale, channels);
    requirePerChannel(bias, channels);
    if (groups)
      requireEqual(channels / int64_t(*groups) * int64_t(*groups), channels,
                   "the groups do not divide the channels");
  }

  void requireCoefficients(Value tensor, Value coefficients) {
    SmallVector<Size> sizes = sizesOf(tensor);
    if (coefficients)
      requireEqual(sizesOf(coefficients), {sizes[0], sizes[1], kCoefficientCount},
                   "the coefficients do not fit their tensor");
  }

  void requireResidual(Value input, Value residual) {
    if (residual)
      for (Value term : {input, residual})
        requireBroadcast(sizesOf(term), result, "the residual does not fit the input");
  }

  void requireWindowFits(ArrayRef<Size> input) {
    for (ArrayRef<Size> sizes : {input, result})
      for (const Size &size : sizes.drop_front(2))
        require({atLeast(size, 1)}, "the input is too small for the window");
  }

  template <class Op> void requireConvolution(Op typed, ArrayRef<Size> input, int64_t channels) {
    requireEqual(input[1], Size(channels), "the input's channels do not fit the filter");
    requirePerChannel(typed.getBias(), result[1]);
    requireWindowFits(input);
  }

  /// The sizes of the whole.
  SmallVector<Size> requireJoin(ArrayRef<SmallVector<Size>> parts, size_t joined) {
    SmallVector<Size> whole = parts.front();
    for (ArrayRef<Size> part : parts.drop_front())
      for (auto [axis, size, other] : llvm::enumerate(whole, part))
        if (axis == joined)
          size = size + other;
        else
          requireEqual(size, other, "the inputs differ along an axis that is not joined");
    return whole;
  }

  void check(StatisticsOp norm) {
    requireNorm(result[1], norm.getScale(), norm.getBias(), norm.getGroups());
  }

  void check(InstanceNormOp norm) {
    requireNorm(sizesOf(norm.getInput())[1], norm.getScale(), norm.getBias(), norm.getGroups());
    requireResidual(norm.getInput(), norm.getResidual());
  }

  void check(ApplyOp apply) {
    requireCoefficients(apply.getInput(), apply.getCoefficients());
    requireResidual(apply.getInput(), apply.getResidual());
  }

  void check(L2NormalizeOp norm) {
    if (norm.getWeight())
      requireBroadcast(sizesOf(norm.getWeight()), result[1],
                       "the weight does not fit the channels");
  }

  void check(MatmulOp matmul) {
    SmallVector<Size> lhs = sizesOf(matmul.getLhs()), rhs = sizesOf(matmul.getRhs());
    requireEqual(lhs.end()[matmul.getTransposeLhs() ? -2 : -1],
                 rhs.end()[matmul.getTransposeRhs() ? -1 : -2], "the inner sizes differ");
    for (ArrayRef<Size> sizes : {ArrayRef(lhs), ArrayRef(rhs)})
      requireBroadcast(sizes.drop_back(2), result.drop_back(2), "its batches cannot be broadcast");
    requirePerChannel(matmul.getBias(), result.back());
  }

  void check(LayerNormOp norm) { requireNorm(result[1], norm.getScale(), norm.getBias(), {}); }

  void check(AttentionOp attention) {
    SmallVector<Size> wanted = sizesOf(attention.getQueries());
    const Size keys = wanted.end()[-2] = sizesOf(attention.getValues()).end()[-2];
    requireEqual(sizesOf(attention.getKeys()), wanted,
                 "the keys do not fit the queries and the values");
    wanted.back() = result.back();
    requireEqual(sizesOf(attention.getValues()), wanted, "the values do not fit the queries");
    for (Value bias : attention.getBiases()) {
      const SmallVector<Size> sizes = sizesOf(bias);
      requireBroadcast(ArrayRef(sizes).drop_back(), result.drop_back(),
                       "a bias does not fit the queries");
      requireEqual(sizes.back(), keys, "a bias does not fit the keys");
    }
  }

  void requireSomethingToRead(Value input) {
    require({isResultEmpty(), atLeast(product(sizesOf(input)), 1)}, "the input is empty");
  }

  void check(GatherOp gather) {
    SmallVector<Size> sizes = sizesOf(gather.getInput());
    sizes[gather.getAxis()] = 1;
    for (const SmallVector<Size> &each : {sizes, sizesOf(gather.getIndices())})
      requireBroadcast(each, result, "the indices do not fit the input");
    requireSomethingToRead(gather.getInput());
  }

  void check(GridSampleOp sample) {
    const SmallVector<Size> grid = sizesOf(sample.getGrid());
    requireEqual({grid.front(), grid.back()}, {result[0], std::ssize(grid) - 2},
                 "the grid does not fit the input");
    requireSomethingToRead(sample.getInput());
  }

  void check(RoiAlignOp align) {
    requireEqual(sizesOf(align.getBoxes())[1], Size(5), "the boxes are not [R, 5]");
    requireSomethingToRead(align.getInput());
  }

  void check(ConvolutionOp convolution) {
    requireConvolution(convolution, sizesOf(convolution.getInput()),
                       convolution.getFilter().getType().getDimSize(1) *
                           int64_t(convolution.getGroups()));
  }

  void check(ConvolutionTransposeOp convolution) {
    requireConvolution(convolution, sizesOf(convolution.getInput()),
                       convolution.getFilter().getType().getDimSize(0));
  }

  void check(FusedConvolutionOp fused) {
    SmallVector<SmallVector<Size>, NORM_MAX_SOURCES> sources;
    for (const FusedConvolutionOp::Source &source : fused.getSources()) {
      requireCoefficients(source.tensor, source.coefficients);
      SmallVector<Size> &sizes = sources.emplace_back(sizesOf(source.tensor));
      if (source.repeat)
        for (auto [axis, count] : llvm::enumerate(source.repeat.asArrayRef()))
          sizes[2 + axis] = sizes[2 + axis] * count;
    }
    auto requireSame = [&](Value residual, ArrayRef<Size> wanted) {
      if (residual)
        for (auto [size, other] : llvm::zip_equal(sizesOf(residual), wanted))
          require({equal(size, other)}, "a residual has another shape than what it is added to");
    };
    requireSame(fused.getSources().front().residual, sizesOf(fused.getFirst()));
    requireSame(fused.getResidual(), result);
    SmallVector<Size> input = requireJoin(sources, 1);
    requireConvolution(fused, input,
                       fused.getFilter().getType().getDimSize(fused.getTransposed() ? 0 : 1));
    requireNorm(result[1], fused.getNormScale(), fused.getNormBias(), fused.getGroups());
    if (fused.getPadMode() != PadMode::reflect)
      return;
    Window window = windowOf(fused);
    for (auto [axis, size] : llvm::enumerate(llvm::drop_begin(input, 2)))
      require({atLeast(size, std::max(window.padBefore[axis], window.padAfter[axis]) + 1)},
              "the input is too small to be reflected");
  }

  void check(PoolOp pool) { requireWindowFits(sizesOf(pool.getInput())); }

  void check(ConcatOp concat) {
    requireJoin(
        llvm::map_to_vector<2>(concat.getInputs(), [&](Value part) { return sizesOf(part); }),
        concat.getAxis());
  }

  void check(PadOp pad) {
    if (pad.getMode() == PadMode::constant)
      return;
    for (auto [size, before, after] : llvm::zip_equal(
             sizesOf(pad.getInput()), emit.resolver.merge(pad.getBefore(), pad.getDynamicBefore()),
             emit.resolver.merge(pad.getAfter(), pad.getDynamicAfter())))
      require({isResultEmpty(), atLeast(size + min(before, 0) + min(after, 0), 1)},
              "nothing of an axis is left to pad with");
  }

  void check(ReshapeOp reshape) {
    requireEqual(product(sizesOf(reshape.getInput())), product(result),
                 "the number of elements changes");
  }

  void check(ResizeOp resize) { requireSomethingToRead(resize.getInput()); }

  void check(RoiPoolOp pool) {
    SmallVector<Size> boxes = sizesOf(pool.getBoxes()), wanted{boxes[0], 5};
    if (boxes.size() == 3)
      wanted = {sizesOf(pool.getInput())[0], boxes[1], 4};
    requireEqual(boxes, wanted, "the boxes are neither [R, 5] nor [N, R, 4]");
  }

  void check(StridedCopyOp copy) {
    for (auto [from, to, start, step] : llvm::zip_equal(
             sizesOf(copy.getInput()), result,
             emit.resolver.merge(copy.getStarts(), copy.getDynamicStarts()), copy.getSteps())) {
      Size last = start + (to - 1) * step;
      Value isInside = atLeast(min(start, last), 0);
      SmallVector<Value> alternatives{both(isInside, atLeast(from - 1, max(start, last))),
                                      equal(to, 0)};
      if (step == 1) {
        Value isMultiple = equal(to / from * from, to);
        alternatives.push_back(both(isMultiple, equal(start, 0)));
      }
      require(alternatives, "it reads outside its input");
    }
  }

  ComputeOp op;
  Lowering &emit;
  ArrayRef<Size> result;
};

} // namespace

void assertSizesFit(ComputeOp op, Lowering &emit) { SizeAssertions(op, emit).add(); }

} // namespace mlir::norm
