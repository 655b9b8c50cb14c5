#pragma once

#include "NormRuntime/NormRuntime.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace mlir::norm {

/// A family and a vector width. With a rank it has a name, which `#norm.layout` holds.
enum class Layout : uint8_t {
  Linear = NORM_LINEAR,
  ChannelLast = NORM_CHANNEL_LAST,
  ChannelLast8 = NORM_CHANNEL_LAST_8,
  Blocked4 = NORM_BLOCKED_4,
  Blocked32 = NORM_BLOCKED_32,
};
inline constexpr unsigned kLayoutCount = 5;

inline RankedTensorType tensorType(Value value) { return cast<RankedTensorType>(value.getType()); }

Layout layoutOf(RankedTensorType type);
/// Such as "linear" or "dhwc8".
StringRef layoutName(RankedTensorType type);
/// Whether the layout exists at the type's rank, and the channels are static if it needs that.
bool canHaveLayout(RankedTensorType type, Layout layout);
RankedTensorType withLayout(RankedTensorType type, Layout layout);

/// Whether the channels are cut into blocks, which are an axis in memory.
inline bool isBlocked(Layout layout) {
  return layout == Layout::Blocked4 || layout == Layout::Blocked32;
}
/// How many channels are neighbours in memory.
int64_t laneCount(int64_t channels, Layout layout);
/// The transpose from [N, C, spatial...] to [N, spatial..., C].
SmallVector<int64_t> channelLastAxes(int64_t rank);
/// Its inverse.
SmallVector<int64_t> channelFirstAxes(int64_t rank);
/// Whether every element of a tensor of this shape has the same offset in both layouts.
bool haveSameOffsets(ArrayRef<int64_t> shape, Layout first, Layout second);

/// Whether it is int8 with one scale and zero point.
bool isInt8(Type element);
/// Whether the runtime has such tensors.
bool isRuntimeTensor(Type type);
/// Such as "f16" or "int8".
StringRef elementName(Type element);
int64_t elementBytes(Type element);
/// Dynamic sizes are NORM_DYNAMIC.
NormTensor toRuntimeTensor(RankedTensorType type);

} // namespace mlir::norm
