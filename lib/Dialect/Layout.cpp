#include "NormDialect/NormDialect.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

namespace mlir::norm {
namespace {

struct NamedLayout {
  LayoutName name;
  Layout layout;
  int64_t rank;
};

/// In the order of the names.
constexpr std::array<NamedLayout, 9> kNamedLayouts{{
    {LayoutName::wc, Layout::ChannelLast, 3},
    {LayoutName::wc8, Layout::ChannelLast8, 3},
    {LayoutName::hwc, Layout::ChannelLast, 4},
    {LayoutName::hwc8, Layout::ChannelLast8, 4},
    {LayoutName::chw4, Layout::Blocked4, 4},
    {LayoutName::chw32, Layout::Blocked32, 4},
    {LayoutName::dhwc, Layout::ChannelLast, 5},
    {LayoutName::dhwc8, Layout::ChannelLast8, 5},
    {LayoutName::cdhw32, Layout::Blocked32, 5},
}};

const NamedLayout *findName(Layout layout, int64_t rank) {
  const auto *found = llvm::find_if(kNamedLayouts, [&](const NamedLayout &named) {
    return named.layout == layout && named.rank == rank;
  });
  return found == kNamedLayouts.end() ? nullptr : found;
}

/// Negative if there is none.
NormType runtimeType(Type element) {
  const std::pair<bool, NormType> candidates[]{{element.isF32(), NORM_F32},
                                               {element.isF16(), NORM_F16},
                                               {element.isBF16(), NORM_BF16},
                                               {isInt8(element), NORM_I8},
                                               {element.isSignlessInteger(32), NORM_I32},
                                               {element.isUnsignedInteger(8), NORM_U8},
                                               {element.isSignlessInteger(16), NORM_I16},
                                               {element.isUnsignedInteger(16), NORM_U16},
                                               {element.isSignlessInteger(64), NORM_I64},
                                               {element.isSignlessInteger(1), NORM_BOOL}};
  for (auto [matches, type] : candidates)
    if (matches)
      return type;
  return -1;
}

} // namespace

LogicalResult LayoutAttr::verifyEncoding(ArrayRef<int64_t> shape, Type /*element*/,
                                         function_ref<InFlightDiagnostic()> emitError) const {
  int64_t rank = kNamedLayouts[size_t(getValue())].rank;
  if (std::ssize(shape) != rank)
    return emitError() << "the layout " << stringifyLayoutName(getValue()) << " is for rank "
                       << rank << ", not " << shape.size();
  if (shape[1] < 1)
    return emitError() << "the layout " << stringifyLayoutName(getValue())
                       << " needs a static, positive number of channels";
  return success();
}

Layout layoutOf(RankedTensorType type) {
  auto layout = dyn_cast_or_null<LayoutAttr>(type.getEncoding());
  return layout ? kNamedLayouts[size_t(layout.getValue())].layout : Layout::Linear;
}

StringRef layoutName(RankedTensorType type) {
  auto layout = dyn_cast_or_null<LayoutAttr>(type.getEncoding());
  return layout ? stringifyLayoutName(layout.getValue()) : "linear";
}

bool canHaveLayout(RankedTensorType type, Layout layout) {
  return layout == Layout::Linear || (findName(layout, type.getRank()) && type.getDimSize(1) > 0);
}

RankedTensorType withLayout(RankedTensorType type, Layout layout) {
  const NamedLayout *named = findName(layout, type.getRank());
  return type.cloneWithEncoding(named ? LayoutAttr::get(type.getContext(), named->name) : nullptr);
}

int64_t laneCount(int64_t channels, Layout layout) {
  const std::array<int64_t, kLayoutCount> lanes{1, channels, (channels + 7) / 8 * 8, 4, 32};
  return lanes[size_t(layout)];
}

SmallVector<int64_t> channelLastAxes(int64_t rank) {
  auto axes = llvm::to_vector(llvm::seq(rank));
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

SmallVector<int64_t> channelFirstAxes(int64_t rank) {
  return invertPermutationVector(channelLastAxes(rank));
}

bool haveSameOffsets(ArrayRef<int64_t> shape, Layout first, Layout second) {
  if (first == second)
    return true;
  int64_t firstLanes = laneCount(shape[1], first), secondLanes = laneCount(shape[1], second);
  bool isOnePixel = llvm::all_of(shape.drop_front(2), [](int64_t size) { return size == 1; });
  return firstLanes == secondLanes || (isOnePixel && llvm::alignTo(shape[1], firstLanes) ==
                                                         llvm::alignTo(shape[1], secondLanes));
}

bool isInt8(Type element) {
  auto quantized = dyn_cast<quant::UniformQuantizedType>(element);
  return quantized && quantized.isSigned() && quantized.getStorageTypeIntegralWidth() == 8 &&
         std::isnormal(float(quantized.getScale())) && llvm::isInt<8>(quantized.getZeroPoint());
}

bool isRuntimeTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() <= NORM_MAX_RANK &&
         !elementName(tensor.getElementType()).empty() &&
         (!tensor.getEncoding() || isa<LayoutAttr>(tensor.getEncoding()));
}

StringRef elementName(Type element) {
  constexpr StringLiteral kNames[]{"f32",   "f16",   "bf16",   "int8",  "int32",
                                   "uint8", "int16", "uint16", "int64", "bool"};
  const NormType type = runtimeType(element);
  return type < 0 ? StringRef() : StringRef(kNames[type]);
}

int64_t elementBytes(Type element) {
  return isInt8(element) ? 1 : (element.getIntOrFloatBitWidth() + 7) / 8;
}

NormTensor toRuntimeTensor(RankedTensorType type) {
  Type element = type.getElementType();
  NormTensor tensor{.type = runtimeType(element)};
  tensor.layout = static_cast<NormLayout>(layoutOf(type));
  tensor.rank = static_cast<int32_t>(type.getRank());
  for (auto [axis, size] : llvm::enumerate(type.getShape()))
    tensor.sizes[axis] = ShapedType::isDynamic(size) ? int64_t{NORM_DYNAMIC} : size;
  if (auto quantized = dyn_cast<quant::UniformQuantizedType>(element)) {
    tensor.scale = float(quantized.getScale());
    tensor.zeroPoint = int32_t(quantized.getZeroPoint());
    tensor.lowestCode = int32_t(quantized.getStorageTypeMin());
    tensor.highestCode = int32_t(quantized.getStorageTypeMax());
  }
  return tensor;
}

} // namespace mlir::norm
