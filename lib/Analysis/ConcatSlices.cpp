#include "Analysis/ConcatSlices.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::norm {
namespace {

/// The runtime's rule: whole aligned vectors, and no padding.
bool hasSliceForm(RankedTensorType type) {
  Layout layout = layoutOf(type);
  if (layout != Layout::ChannelLast && layout != Layout::ChannelLast8)
    return false;
  int64_t channels = type.getDimSize(1);
  return channels > 0 && laneCount(channels, layout) == channels &&
         channels * elementBytes(type.getElementType()) % NORM_ALIGNMENT == 0;
}

/// Neither a concat nor a return can read a slice, so no tensor is placed twice.
bool canBeSlice(OpOperand &part) {
  auto producer = part.get().getDefiningOp<ComputeOp>();
  return producer && part.get() == producer->getResult(0) && producer.canWriteSlice() &&
         hasSliceForm(tensorType(part.get())) &&
         llvm::all_of(part.get().getUses(), [&](OpOperand &use) {
           auto user = dyn_cast<ComputeOp>(use.getOwner());
           return &use == &part || isa<tensor::DimOp>(use.getOwner()) ||
                  (user && user.canReadSlice(use.getOperandNumber()));
         });
}

} // namespace

bool canJoinSlices(ConcatOp concat) {
  return concat.getAxis() == 1 && llvm::all_of(concat->getOpOperands(), canBeSlice);
}

bool isPlannedAsSlice(Value tensor) {
  auto result = dyn_cast<OpResult>(tensor);
  auto buffers = result
                     ? result.getOwner()->getAttrOfType<ArrayAttr>(NormDialect::kBuffersAttribute)
                     : nullptr;
  if (!buffers || result.getResultNumber() >= buffers.size())
    return false;
  auto buffer = dyn_cast<BufferAttr>(buffers[result.getResultNumber()]);
  return buffer && buffer.isSlice();
}

} // namespace mlir::norm
