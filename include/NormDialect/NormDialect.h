#pragma once

#include "NormDialect/CostModel.h"
#include "NormDialect/RuntimeCall.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TensorEncoding.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "NormDialect/NormDialect.h.inc"
#include "NormDialect/NormEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "NormDialect/NormAttributes.h.inc"

namespace mlir::norm {

enum class OperandRole : uint8_t {
  /// Has the op's layout and precision.
  Data,
  /// Is linear, and has the op's precision.
  Linear,
  /// Is linear, and keeps its own type.
  Parameter,
};

/// How an op takes part in the stretches that stay in f32 inside a narrower network.
enum class RangeRole : uint8_t {
  /// Always has the network's precision.
  Network,
  /// Stays f32 where its input is, and a later op gains from it.
  Follows,
  /// The same, but it reads its first operand in any float type.
  Normalizes,
  /// Moves elements, so that its operands have its result's type.
  Moves,
  /// Reads any float type, and keeps the magnitude of ordinary operands.
  Computes,
  /// Reads any float type, and can overflow f16 from ordinary operands.
  Grows,
};

/// Multiplying `scale` and adding to `shift` does the same to a channel of an op's result.
struct ChannelParameters {
  /// The result's axis that has the channels.
  int64_t axis;
  /// Empty stands for ones.
  MutableOperandRange scale;
  /// Empty stands for zeros. Absent if the op cannot shift.
  std::optional<MutableOperandRange> shift;
  /// The scale's axis that has the channels. Its first axis has the groups, if there are several.
  int64_t scaleAxis = 0, groups = 1;
};

namespace detail {
LogicalResult verifyComputeOp(Operation *op);
} // namespace detail

} // namespace mlir::norm

#include "NormDialect/NormInterfaces.h.inc"
#define GET_OP_CLASSES
#include "NormDialect/NormOps.h.inc"

namespace mlir::norm {

/// The operands that are tensors, not sizes.
inline auto tensorOperands(Operation *op) {
  return llvm::make_filter_range(op->getOpOperands(), [](OpOperand &operand) {
    return isa<RankedTensorType>(operand.get().getType());
  });
}

/// The `#norm.target` on or around the op, with any of these parts replaced. Absent after an error.
std::optional<Target> findTarget(Operation *op, StringRef device = {}, StringRef arch = {},
                                 StringRef precision = {});
void setTarget(Operation *module, const Target &target);

/// The op that does nothing but apply this function, which is not the identity.
Operation *createFunctionOp(OpBuilder &builder, Location location, ActivationAttr function,
                            Value input, Type result);

/// Records the sizes of all the op's results.
void recordResultSizes(ComputeOp op, SizeResolver &resolver);

/// What holds the statistics of a tensor of this type.
RankedTensorType coefficientsType(RankedTensorType tensor);
RankedTensorType extremesType(RankedTensorType tensor);

/// A `cast`, `quantize` or `dequantize`, as the element types demand, or `value` itself.
Value convertElements(OpBuilder &builder, Location location, Value value, Type element);

/// The name of the model's node that a location stands for, or its position in a file.
std::string nodeName(Location location);

} // namespace mlir::norm
