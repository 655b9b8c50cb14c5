#pragma once

#include "Core/Arithmetic.h"
#include "NormRuntime/NormRuntime.h"

#include <array>
#include <iosfwd>
#include <vector>

namespace normrt {

/// Every layout as [batch][blocks][plane][lanes]. Linear has one lane, channel-last has one block.
struct Geometry {
  int64_t batch, channels, blocks, plane, lanes;

  NORM_HOST_DEVICE int64_t offset(int64_t sample, int64_t channel, int64_t pixel) const {
    return ((sample * blocks + channel / lanes) * plane + pixel) * lanes + channel % lanes;
  }
  /// A slab is one block of one sample: `plane` rows of `lanes` elements.
  NORM_HOST_DEVICE int64_t slabs() const { return batch * blocks; }
  NORM_HOST_DEVICE int64_t slabSize() const { return plane * lanes; }
  NORM_HOST_DEVICE int64_t paddedChannels() const { return blocks * lanes; }
  NORM_HOST_DEVICE bool isPadded() const { return paddedChannels() != channels; }
};

/// How stored elements stand for numbers. All but `type` is for int8.
struct Encoding {
  NormType type = NORM_F32;
  float scale = 1, zeroPoint = 0, lowest = 0, highest = 0;
};

inline constexpr NormType kLastType = NORM_BOOL;

/// Whether the type holds plain integers, and not floats or codes.
NORM_HOST_DEVICE constexpr bool isInteger(NormType type) { return type >= NORM_I32; }

NORM_HOST_DEVICE constexpr int64_t elementBytes(NormType type) {
  if (type == NORM_I8 || type == NORM_U8 || type == NORM_BOOL)
    return 1;
  return type == NORM_I64 ? 8 : type == NORM_F32 || type == NORM_I32 ? 4 : 2;
}

/// The elements in 16 bytes.
NORM_HOST_DEVICE constexpr int wholeVector(NormType type) { return 16 / int(elementBytes(type)); }

const char *typeName(NormType type);

/// Depth, height and width. Tensors with fewer spatial axes get leading ones.
using Extent = std::array<int64_t, NORM_MAX_SPATIAL_RANK>;

/// A valid tensor descriptor, with its unused fields zero.
class Tensor : public NormTensor {
public:
  /// Keeps every product of sizes, and every sum of buffers, far from overflow.
  static constexpr int64_t kMaxElements = int64_t{1} << 44;

  explicit Tensor(const NormTensor &descriptor);
  Tensor(NormType type, const std::vector<int64_t> &shape, NormLayout layout = NORM_LINEAR);

  std::vector<int64_t> shape() const { return {sizes, sizes + rank}; }
  int64_t channels() const { return rank > 1 ? sizes[1] : 1; }
  int spatialRank() const { return rank - 2; }
  Extent extent() const;
  Geometry geometry() const;
  Encoding encoding() const;

  bool isSlice() const { return pixelPitch != 0; }
  /// The elements from one pixel to the next. geometry() describes a slice as if it were dense.
  int64_t pitch() const { return isSlice() ? pixelPitch : geometry().lanes; }
  /// From the first element to the end of the last.
  size_t spanBytes() const;

  /// Padding included.
  int64_t elements() const;
  size_t bytes() const { return elements() * elementBytes(type); }
  bool empty() const { return elements() == 0; }
  bool isFloat() const { return type == NORM_F32 || type == NORM_F16 || type == NORM_BF16; }
  bool hasDirtyPadding() const;

  bool sameShape(const Tensor &other) const { return shape() == other.shape(); }
  bool sameEncoding(const Tensor &other) const;
  /// Whether every element has the same offset in both.
  bool sameOffsets(const Tensor &other) const;

  /// This one and each `with...` is dense.
  Tensor dense() const;
  Tensor withType(NormType newType) const;
  Tensor withLayout(NormLayout newLayout) const;
  Tensor withShape(const std::vector<int64_t> &newShape) const;
  Tensor withSize(int axis, int64_t size) const;
  Tensor zeroPadded() const;
};

} // namespace normrt

/// Such as "1x32x?x? f16 hwc8".
std::ostream &operator<<(std::ostream &out, const NormTensor &tensor);
