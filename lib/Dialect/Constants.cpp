#include "NormDialect/Constants.h"

#include "NormDialect/Layout.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

#include <bit>
#include <cmath>

namespace mlir::norm {
namespace {

/// One element if it is a splat.
ArrayRef<char> storedBytes(ElementsAttr constant) {
  if (auto dense = dyn_cast<DenseElementsAttr>(constant))
    return dense.getRawData();
  return cast<DenseResourceElementsAttr>(constant).getData();
}

enum class FloatKind : uint8_t { F32, F16, BF16 };

FloatKind kindOf(Type element) {
  return element.isF32() ? FloatKind::F32 : element.isF16() ? FloatKind::F16 : FloatKind::BF16;
}

[[gnu::always_inline]] inline float readFloat(FloatKind kind, const char *data, size_t index) {
  uint32_t bits = 0;
  if (kind == FloatKind::F32) {
    std::memcpy(&bits, data + 4 * index, 4);
    return std::bit_cast<float>(bits);
  }
  std::memcpy(&bits, data + 2 * index, 2);
  return kind == FloatKind::F16 ? float(std::bit_cast<_Float16>(uint16_t(bits)))
                                : std::bit_cast<float>(bits << 16);
}

[[gnu::always_inline]] inline void writeFloat(FloatKind kind, char *data, size_t index,
                                              float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  if (kind == FloatKind::F32) {
    std::memcpy(data + 4 * index, &bits, 4);
    return;
  }
  uint16_t narrow = kind == FloatKind::F16 ? std::bit_cast<uint16_t>(static_cast<_Float16>(value))
                    : std::isnan(value)    ? 0x7fc0
                                           : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  std::memcpy(data + 2 * index, &narrow, 2);
}

/// APFloat takes seconds for a U-Net's weights. The clone has f16 instructions.
[[gnu::target_clones("arch=x86-64-v3", "default")]] bool
roundFloats(FloatKind from, const char *source, FloatKind to, char *target, size_t count) {
  bool fits = true;
  for (size_t index = 0; index < count; ++index) {
    float value = readFloat(from, source, index);
    writeFloat(to, target, index, value);
    fits &= std::isinf(readFloat(to, target, index)) == std::isinf(value);
  }
  return fits;
}

constexpr int64_t kMostInlineElements = 16;

ElementsAttr makeResource(RankedTensorType type, AsmResourceBlob blob) {
  // MLIR resolves a clash of names by counting up from 1, which is quadratic if all are the same.
  // So the name follows the content, and equal contents share one blob.
  std::string name =
      "weights_" + llvm::utohexstr(llvm::xxh3_64bits(blob.getDataAs<uint8_t>()), true);
  auto &resources = DenseResourceElementsHandle::getManagerInterface(type.getContext());
  if (auto *twin = resources.getBlobManager().lookup(name);
      twin && twin->getBlob() && twin->getBlob()->getData() == blob.getData())
    return DenseResourceElementsAttr::get(
        type, DenseResourceElementsHandle(twin, cast<BuiltinDialect>(resources.getDialect())));
  return DenseResourceElementsAttr::get(type, name, std::move(blob));
}

} // namespace

ElementsAttr constantOf(Value value) {
  ElementsAttr constant;
  if (!isRuntimeTensor(value.getType()) || !matchPattern(value, m_Constant(&constant)))
    return {};
  bool isWhole = isa<DenseResourceElementsAttr>(constant) &&
                 std::ssize(storedBytes(constant)) == constantBytes(constant);
  return isa<DenseElementsAttr>(constant) || isWhole ? constant : nullptr;
}

ElementsAttr makeConstant(RankedTensorType type, function_ref<void(MutableArrayRef<char>)> write) {
  size_t bytes = type.getNumElements() * elementBytes(type.getElementType());
  if (type.getNumElements() <= kMostInlineElements && type.getElementType().isIntOrFloat()) {
    SmallVector<char> data(bytes);
    write(data);
    return DenseElementsAttr::getFromRawBuffer(type, data);
  }
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(bytes, alignof(uint64_t));
  write(blob.getMutableData());
  return makeResource(type, std::move(blob));
}

int64_t constantBytes(ElementsAttr constant) {
  return constant.getNumElements() * elementBytes(constant.getElementType());
}

void copyConstant(ElementsAttr constant, MutableArrayRef<char> bytes) {
  ArrayRef<char> stored = storedBytes(constant);
  for (size_t offset = 0; offset < bytes.size(); offset += stored.size())
    llvm::copy(stored, bytes.begin() + offset);
}

ElementsAttr reshapeConstant(ElementsAttr constant, RankedTensorType type) {
  if (auto dense = dyn_cast<DenseElementsAttr>(constant))
    return dense.reshape(type);
  return DenseResourceElementsAttr::get(type,
                                        cast<DenseResourceElementsAttr>(constant).getRawHandle());
}

ElementsAttr castConstant(ElementsAttr constant, Type element) {
  auto type = cast<RankedTensorType>(constant.getType()).clone(element);
  bool isSplat = isa<SplatElementsAttr>(constant), fits = true;
  RankedTensorType stored = isSplat ? RankedTensorType::get({}, element) : type;
  ElementsAttr rounded = makeConstant(stored, [&](MutableArrayRef<char> bytes) {
    fits = roundFloats(kindOf(constant.getElementType()), storedBytes(constant).data(),
                       kindOf(element), bytes.data(), stored.getNumElements());
  });
  if (!fits)
    return {};
  return isSplat ? cast<DenseElementsAttr>(rounded).resizeSplat(type) : rounded;
}

std::vector<float> floatsOf(Value tensor) {
  const ElementsAttr constant = tensor ? constantOf(tensor) : nullptr;
  return constant ? readFloats(constant) : std::vector<float>();
}

std::vector<float> readFloats(ElementsAttr constant) {
  ArrayRef<char> stored = storedBytes(constant);
  FloatKind kind = kindOf(constant.getElementType());
  std::vector<float> values(constant.getNumElements());
  if (isa<SplatElementsAttr>(constant))
    llvm::fill(values, readFloat(kind, stored.data(), 0));
  else
    roundFloats(kind, stored.data(), FloatKind::F32, reinterpret_cast<char *>(values.data()),
                values.size());
  return values;
}

float largestMagnitude(ElementsAttr constant) {
  const ArrayRef<char> stored = storedBytes(constant);
  const FloatKind kind = kindOf(constant.getElementType());
  const size_t count = stored.size() / (kind == FloatKind::F32 ? 4 : 2);
  float largest = 0;
  for (size_t index = 0; index < count; ++index)
    if (const float size = std::abs(readFloat(kind, stored.data(), index));
        size > largest && size != INFINITY)
      largest = size;
  return largest;
}

ElementsAttr makeConstant(RankedTensorType type, ArrayRef<float> values) {
  return makeConstant(type, [&](MutableArrayRef<char> bytes) {
    roundFloats(FloatKind::F32, reinterpret_cast<const char *>(values.data()),
                kindOf(type.getElementType()), bytes.data(), values.size());
  });
}

ElementsAttr makeConstant(RankedTensorType type, std::vector<float> &&values) {
  ArrayRef<float> data = values;
  if (!type.getElementType().isF32() || type.getNumElements() <= kMostInlineElements)
    return makeConstant(type, data);
  auto release = [owned = std::move(values)](void *, size_t, size_t) {};
  return makeResource(type, UnmanagedAsmResourceBlob::allocateInferAlign(data, std::move(release)));
}

std::optional<float> uniformValue(Value value) {
  auto splat = dyn_cast_or_null<SplatElementsAttr>(constantOf(value));
  if (!splat || !splat.getElementType().isFloat())
    return std::nullopt;
  return splat.getSplatValue<APFloat>().convertToFloat();
}

void freeUnusedConstants(Operation *root) {
  DenseSet<const void *> used;
  root->walk([&](Operation *op) {
    for (NamedAttribute attribute : op->getAttrs())
      if (auto resource = dyn_cast<DenseResourceElementsAttr>(attribute.getValue()))
        used.insert(resource.getRawHandle().getResource());
  });
  DialectResourceBlobManager &blobs =
      DenseResourceElementsHandle::getManagerInterface(root->getContext()).getBlobManager();
  SmallVector<StringRef> unused;
  blobs.getBlobMap([&](const auto &entries) {
    for (const auto &entry : entries)
      if (!used.contains(&entry.second))
        unused.push_back(entry.first());
  });
  for (StringRef name : unused)
    blobs.update(name, AsmResourceBlob());
}

} // namespace mlir::norm
