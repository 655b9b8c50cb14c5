// Transpose and strided copy, which are one op of the runtime.
#include "Dialect/OpSupport.h"

namespace mlir::norm {
namespace {

/// The axes that are not of size 1, outermost in memory first. Absent with blocks or padding.
std::optional<SmallVector<int64_t>> axesInMemory(ArrayRef<int64_t> shape, Layout layout) {
  const bool isLinear = layout == Layout::Linear;
  if (!isLinear && laneCount(shape[1], layout) != shape[1])
    return std::nullopt;
  const int64_t rank = std::ssize(shape);
  auto axes = isLinear ? llvm::to_vector(llvm::seq(rank)) : channelLastAxes(rank);
  llvm::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

bool movesNothing(TransposeOp op, Layout from, Layout to) {
  auto read = axesInMemory(op.getInput().getType().getShape(), from);
  auto written = axesInMemory(op.getType().getShape(), to);
  return read && written && llvm::equal(*read, llvm::map_range(*written, [&](int64_t axis) {
           return op.getAxes()[axis];
         }));
}

/// Whether it is static, not empty, and repeats nothing.
bool isStaticSlice(StridedCopyOp op) {
  return op->getNumOperands() == 1 && op.getInput().getType().hasStaticShape() &&
         llvm::all_of_zip(op.getType().getShape(), op.getInput().getType().getShape(),
                          [](int64_t to, int64_t from) { return to > 0 && to <= from; });
}

} // namespace

LogicalResult TransposeOp::verify() {
  auto axes = llvm::to_vector(llvm::seq(getInput().getType().getRank()));
  if (!std::ranges::is_permutation(getAxes(), axes))
    return emitOpError() << "needs an order of the axes of " << getInput().getType();
  return success();
}

SmallVector<Size> TransposeOp::inferSizes(const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(getInput());
  return llvm::map_to_vector(getAxes(), [&](int64_t axis) { return sizes[axis]; });
}

OpFoldResult TransposeOp::fold(FoldAdaptor /*adaptor*/) {
  if (llvm::is_sorted(getAxes()) && getInput().getType() == getType())
    return getInput();
  auto previous = getInput().getDefiningOp<TransposeOp>();
  if (!previous)
    return {};
  setAxes(llvm::map_to_vector(getAxes(), [&](int64_t axis) { return previous.getAxes()[axis]; }));
  getInputMutable().assign(previous.getInput());
  return getResult();
}

bool TransposeOp::canChangeLayout() { return true; }
RangeRole TransposeOp::getRangeRole() { return RangeRole::Moves; }

bool TransposeOp::isView() {
  return movesNothing(*this, layoutOf(getInput().getType()), layoutOf(getType()));
}

SmallVector<LayoutChoice> TransposeOp::getLayoutChoices(const CostModel &costs) {
  if (movesNothing(*this, Layout::Linear, Layout::Linear))
    return {{Layout::Linear, Layout::Linear, 0}};
  double moved = 2 * costs.bytes(getInput(), Layout::Linear);
  SmallVector<LayoutChoice> choices{
      {Layout::Linear, Layout::Linear,
       costs.streamingTime(KernelClass::Gather, getInput(), Layout::Linear, moved)}};
  for (Layout from : {Layout::Linear, Layout::ChannelLast})
    for (Layout to : {Layout::Linear, Layout::ChannelLast})
      if (canHaveLayout(getInput().getType(), from) && canHaveLayout(getType(), to) &&
          movesNothing(*this, from, to))
        choices.push_back({from, to, 0});
  return choices;
}

RuntimeCall TransposeOp::getRuntimeCall() {
  NormStridedCopyDesc desc{};
  llvm::copy(getAxes(), desc.axes);
  return {NORM_OP_STRIDED_COPY, desc};
}

LogicalResult StridedCopyOp::verify() {
  RankedTensorType input = getInput().getType();
  if (getType().getRank() != input.getRank())
    return emitOpError() << "cannot change the rank of " << input;
  if (std::ssize(getStarts()) != input.getRank() || std::ssize(getSteps()) != input.getRank() ||
      llvm::is_contained(getSteps(), 0)) // C1
    return emitOpError() << "needs a start and a step other than zero for each axis of " << input;
  for (auto [axis, start, step, from, to] :
       llvm::enumerate(getStarts(), getSteps(), input.getShape(), getType().getShape())) { // C2
    if (!ShapedType::isStaticShape({start, from, to}) || to == 0)
      continue;
    __int128 last = start + __int128{to - 1} * step;
    bool repeats = start == 0 && step == 1 && from > 0 && to % from == 0;
    if (!repeats && (start < 0 || start >= from || last < 0 || last >= from))
      return emitOpError() << "reads outside axis " << axis << " of " << input;
  }
  return success(succeeded(verifyDynamicCount(*this, "starts", getStarts(), getDynamicStarts())) &&
                 succeeded(verifyDynamicCount(*this, "sizes", getType().getShape(), getSizes())));
}

SmallVector<Size> StridedCopyOp::inferSizes(const SizeResolver &resolver) {
  return resolver.merge(getType().getShape(), getSizes());
}

bool StridedCopyOp::readsInOrder() {
  return llvm::count(getStarts(), 0) == getType().getRank() &&
         llvm::count(getSteps(), 1) == getType().getRank();
}

OpFoldResult StridedCopyOp::fold(FoldAdaptor /*adaptor*/) {
  if (readsInOrder() && getSizes().empty() && getInput().getType() == getType())
    return getInput();
  auto previous = getInput().getDefiningOp<StridedCopyOp>();
  if (!previous || !isStaticSlice(*this) || !isStaticSlice(previous))
    return {};
  SmallVector<int64_t> starts(getStarts()), steps(getSteps());
  for (auto [start, step, first, stride, size] : llvm::zip_equal(
           starts, steps, previous.getStarts(), previous.getSteps(), getType().getShape())) {
    start = first + start * stride;
    step = size == 1 ? 1 : step * stride;
  }
  setStarts(starts);
  setSteps(steps);
  getInputMutable().assign(previous.getInput());
  return getResult();
}

RangeRole StridedCopyOp::getRangeRole() { return RangeRole::Moves; }

SmallVector<LayoutChoice> StridedCopyOp::getLayoutChoices(const CostModel & /*costs*/) {
  return {{Layout::Linear, Layout::Linear, 0}};
}

RuntimeCall StridedCopyOp::getRuntimeCall() {
  NormStridedCopyDesc desc{};
  llvm::copy(getSteps(), desc.steps);
  SmallVector<RuntimeCall::DynamicField, 0> fields;
  for (auto [axis, start] : llvm::enumerate(getStarts())) {
    desc.axes[axis] = int32_t(axis);
    if (ShapedType::isStatic(start))
      desc.starts[axis] = start;
    else
      fields.push_back({offsetof(NormStridedCopyDesc, starts) + axis * sizeof(int64_t),
                        getDynamicStarts()[fields.size()]});
  }
  RuntimeCall call(NORM_OP_STRIDED_COPY, desc);
  call.dynamicFields = std::move(fields);
  return call;
}

} // namespace mlir::norm
