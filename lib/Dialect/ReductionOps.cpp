// Reduce and softmax.
#include "Dialect/OpSupport.h"

namespace mlir::norm {

LogicalResult ReduceOp::verify() {
  int64_t previous = -1;
  for (int64_t axis : getAxes()) { // C1
    if (axis <= previous || axis >= getInput().getType().getRank())
      return emitOpError() << "needs ascending axes of " << getInput().getType();
    previous = axis;
  }
  return success();
}

SmallVector<Size> ReduceOp::inferSizes(const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(getInput());
  for (int64_t axis : getAxes())
    sizes[axis] = 1;
  return sizes;
}

OpFoldResult ReduceOp::fold(FoldAdaptor /*adaptor*/) {
  bool isOfOneElement = llvm::all_of(
      getAxes(), [&](int64_t axis) { return getInput().getType().getDimSize(axis) == 1; });
  return isOfOneElement && getKind() != ReduceKind::l2 && getInput().getType() == getType()
             ? getInput()
             : Value();
}

bool ReduceOp::canChangeLayout() { return true; }

SmallVector<LayoutChoice> ReduceOp::getLayoutChoices(const CostModel &costs) {
  SmallVector<LayoutChoice> choices;
  auto add = [&](Layout from, Layout to) {
    double moved = costs.bytes(getInput(), from) + costs.bytes(getResult(), to);
    choices.push_back(
        {from, to, costs.streamingTime(KernelClass::Elementwise, getInput(), from, moved)});
  };
  for (Layout layout : costs.possibleLayouts(*this)) {
    add(layout, layout);
    if (layout != Layout::Linear)
      add(layout, Layout::Linear);
  }
  return choices;
}

RangeRole ReduceOp::getRangeRole() {
  return getKind() == ReduceKind::sum || getKind() == ReduceKind::l2 ? RangeRole::Grows
                                                                     : RangeRole::Computes;
}

RuntimeCall ReduceOp::getRuntimeCall() {
  NormReduceDesc desc{.kind = int32_t(getKind())};
  for (int64_t axis : getAxes())
    desc.axes |= 1U << axis;
  return {NORM_OP_REDUCE, desc};
}

LogicalResult SoftmaxOp::verify() {
  if (getAxis() >= uint64_t(getInput().getType().getRank()))
    return emitOpError() << "axis " << int64_t(getAxis()) << " is not one of "
                         << getInput().getType();
  return success();
}

SmallVector<LayoutChoice> SoftmaxOp::getLayoutChoices(const CostModel &costs) {
  return costs.streamingChoices(*this, KernelClass::Elementwise);
}

bool SoftmaxOp::canRunInPlace() { return true; }
RangeRole SoftmaxOp::getRangeRole() { return RangeRole::Computes; }

RuntimeCall SoftmaxOp::getRuntimeCall() {
  return {NORM_OP_SOFTMAX, NormSoftmaxDesc{.axis = int32_t(getAxis())}};
}

} // namespace mlir::norm
