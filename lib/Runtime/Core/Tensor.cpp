#include "Core/Tensor.h"

#include "Core/Error.h"

#include <algorithm>
#include <cmath>

namespace normrt {
namespace {

NormTensor describe(NormType type, const std::vector<int64_t> &shape, NormLayout layout) {
  NormTensor tensor{};
  tensor.type = type;
  tensor.layout = layout;
  tensor.scale = 1;
  tensor.rank = static_cast<int32_t>(shape.size());
  std::ranges::copy(shape, tensor.sizes);
  return tensor;
}

void checkSizes(const NormTensor &tensor) {
  int64_t product = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    int64_t size = tensor.sizes[axis];
    require(size >= 0, "axis ", axis, " has the negative size ", size);
    require(size <= Tensor::kMaxElements / product, "the tensor ", tensor,
            " has more than 2^44 elements");
    product *= std::max<int64_t>(size, 1);
  }
}

void checkPitch(const Tensor &tensor) {
  require(tensor.layout == NORM_CHANNEL_LAST || tensor.layout == NORM_CHANNEL_LAST_8,
          "only a channel-last tensor can have a pixel pitch, not ", tensor);
  const Geometry geometry = tensor.geometry();
  require(tensor.pixelPitch >= geometry.channels, "the pixel pitch of ", tensor,
          " is less than its channels");
  require(tensor.pixelPitch <=
              Tensor::kMaxElements / std::max<int64_t>(geometry.batch * geometry.plane, 1),
          "the slice ", tensor, " spans more than 2^44 elements");
  const int64_t perVector = NORM_ALIGNMENT / elementBytes(tensor.type);
  require(geometry.channels % perVector == 0 && tensor.pixelPitch % perVector == 0 &&
              !geometry.isPadded(),
          "the channels and the pixel pitch of ", tensor, " must be multiples of ",
          int{NORM_ALIGNMENT}, " bytes, with no padding");
}

void checkQuantization(const NormTensor &tensor) {
  auto isCode = [](int32_t code) { return code >= INT8_MIN && code <= INT8_MAX; };
  require(std::isnormal(tensor.scale) && tensor.scale > 0,
          "an int8 tensor needs a positive scale, not ", tensor.scale);
  require(isCode(tensor.zeroPoint), "the zero point ", tensor.zeroPoint, " is no int8 code");
  require(isCode(tensor.lowestCode) && isCode(tensor.highestCode) &&
              tensor.lowestCode < tensor.highestCode,
          "[", tensor.lowestCode, ", ", tensor.highestCode, "] is no range of int8 codes");
}

std::string layoutName(const NormTensor &tensor) {
  std::string axes = tensor.rank == 5 ? "dhw" : tensor.rank == 4 ? "hw" : "w";
  switch (tensor.layout) {
  case NORM_CHANNEL_LAST:
    return axes + "c";
  case NORM_CHANNEL_LAST_8:
    return axes + "c8";
  case NORM_BLOCKED_4:
    return "c" + axes + "4";
  case NORM_BLOCKED_32:
    return "c" + axes + "32";
  default:
    return "linear";
  }
}

} // namespace

const char *typeName(NormType type) {
  constexpr std::array kNames{"f32",   "f16",   "bf16",   "int8",  "int32",
                              "uint8", "int16", "uint16", "int64", "bool"};
  return type >= 0 && type < std::ssize(kNames) ? kNames[type] : "unknown";
}

Tensor::Tensor(const NormTensor &descriptor) : NormTensor(descriptor) {
  require(type >= NORM_F32 && type <= kLastType, "unknown element type ", type);
  require(layout >= NORM_LINEAR && layout <= NORM_BLOCKED_32, "unknown layout ", layout);
  require(rank >= 0 && rank <= NORM_MAX_RANK, "rank ", rank, " is not in 0 to 8");
  require(layout == NORM_LINEAR || (rank >= 3 && rank <= 5),
          "only the linear layout can have rank ", rank);
  require(layout == NORM_LINEAR || type <= NORM_I32, "a tensor of ", typeName(type),
          " must be linear");
  require((flags & ~uint32_t{NORM_TENSOR_ZERO_PADDED}) == 0, "unknown tensor flags ", flags);
  checkSizes(*this);
  std::fill(sizes + rank, sizes + NORM_MAX_RANK, 0);
  if (isSlice())
    checkPitch(*this);
  if (pixelPitch == channels() || empty())
    pixelPitch = 0;
  if (type != NORM_I8) {
    scale = 0;
    zeroPoint = lowestCode = highestCode = 0;
    return;
  }
  if (lowestCode == 0 && highestCode == 0) {
    lowestCode = INT8_MIN;
    highestCode = INT8_MAX;
  }
  checkQuantization(*this);
}

Tensor::Tensor(NormType type, const std::vector<int64_t> &shape, NormLayout layout)
    : Tensor(describe(type, shape, layout)) {}

Extent Tensor::extent() const {
  Extent extent{1, 1, 1};
  std::copy_backward(sizes + 2, sizes + rank, extent.end());
  return extent;
}

Geometry Tensor::geometry() const {
  Geometry geometry{rank > 0 ? sizes[0] : 1, channels(), 0, 1, 1};
  for (int axis = 2; axis < rank; ++axis)
    geometry.plane *= sizes[axis];
  int64_t atLeastOneChannel = std::max<int64_t>(channels(), 1);
  const std::array<int64_t, 5> lanesByLayout{1, atLeastOneChannel, roundUp(atLeastOneChannel, 8), 4,
                                             32};
  geometry.lanes = lanesByLayout[layout];
  geometry.blocks = ceilDiv(channels(), geometry.lanes);
  return geometry;
}

Encoding Tensor::encoding() const {
  if (type != NORM_I8)
    return {type};
  return {type, scale, float(zeroPoint), float(lowestCode), float(highestCode)};
}

int64_t Tensor::elements() const {
  Geometry physical = geometry();
  return physical.slabs() * physical.slabSize();
}

size_t Tensor::spanBytes() const {
  if (!isSlice())
    return bytes();
  return ((elements() / channels() - 1) * pixelPitch + channels()) * elementBytes(type);
}

bool Tensor::hasDirtyPadding() const {
  return geometry().isPadded() && (flags & NORM_TENSOR_ZERO_PADDED) == 0;
}

bool Tensor::sameEncoding(const Tensor &other) const {
  return type == other.type && scale == other.scale && zeroPoint == other.zeroPoint &&
         lowestCode == other.lowestCode && highestCode == other.highestCode;
}

bool Tensor::sameOffsets(const Tensor &other) const {
  Geometry mine = geometry(), theirs = other.geometry();
  return sameShape(other) && pixelPitch == other.pixelPitch &&
         (mine.lanes == theirs.lanes ||
          (mine.plane == 1 && mine.paddedChannels() == theirs.paddedChannels()));
}

Tensor Tensor::dense() const {
  Tensor changed = *this;
  changed.pixelPitch = 0;
  return changed;
}

Tensor Tensor::withType(NormType newType) const {
  NormTensor changed = dense();
  changed.type = newType;
  changed.scale = type == NORM_I8 ? scale : 1;
  return Tensor(changed);
}

Tensor Tensor::withLayout(NormLayout newLayout) const {
  NormTensor changed = dense();
  changed.layout = newLayout;
  return Tensor(changed);
}

Tensor Tensor::withShape(const std::vector<int64_t> &newShape) const {
  NormTensor changed = dense();
  changed.rank = static_cast<int32_t>(newShape.size());
  std::ranges::copy(newShape, changed.sizes);
  return Tensor(changed);
}

Tensor Tensor::withSize(int axis, int64_t size) const {
  NormTensor changed = dense();
  changed.sizes[axis] = size;
  return Tensor(changed);
}

Tensor Tensor::zeroPadded() const {
  Tensor changed = *this;
  changed.flags |= NORM_TENSOR_ZERO_PADDED;
  return changed;
}

} // namespace normrt

std::ostream &operator<<(std::ostream &out, const NormTensor &tensor) {
  using namespace normrt;
  if (tensor.rank == 0)
    out << "scalar";
  for (int axis = 0; axis < tensor.rank; ++axis) {
    int64_t size = tensor.sizes[axis];
    out << (axis > 0 ? "x" : "") << (size == NORM_DYNAMIC ? "?" : std::to_string(size));
  }
  out << ' ' << typeName(tensor.type) << ' ' << layoutName(tensor);
  return tensor.pixelPitch == 0 ? out : out << " pitch " << tensor.pixelPitch;
}
