#include "Storage.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace normtest {
namespace {

struct FloatFields {
  int exponentBits, fractionBits;

  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  uint32_t signBit() const { return 1U << (exponentBits + fractionBits); }
  uint32_t infinity() const { return signBit() - (1U << fractionBits); }
  /// Subnormal numbers share the exponent of the smallest normal one.
  int exponentOf(double value) const {
    return std::max(int(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023, 1 - bias());
  }
};

FloatFields fieldsOf(NormType type) {
  return type == NORM_F16    ? FloatFields{5, 10}
         : type == NORM_BF16 ? FloatFields{8, 7}
                             : FloatFields{8, 23};
}

double powerOfTwo(int exponent) { return std::bit_cast<double>(uint64_t(exponent + 1023) << 52); }

uint32_t encodeFloat(FloatFields fields, double value) {
  if (std::isnan(value))
    return fields.signBit() - 1;
  uint32_t sign = std::signbit(value) ? fields.signBit() : 0;
  int exponent = fields.exponentOf(value);
  if (exponent > fields.bias())
    return sign | fields.infinity();
  auto steps = uint32_t(std::rint(std::abs(value) * powerOfTwo(fields.fractionBits - exponent)));
  // The leading one of `steps`, and any carry from rounding, add to the exponent's field.
  return sign | ((uint32_t(exponent + fields.bias() - 1) << fields.fractionBits) + steps);
}

double decodeFloat(FloatFields fields, uint32_t bits) {
  double sign = (bits & fields.signBit()) != 0 ? -1 : 1;
  bits &= fields.signBit() - 1;
  if (bits >= fields.infinity())
    return bits == fields.infinity() ? sign * INFINITY : NAN;
  int exponentField = std::max(int(bits >> fields.fractionBits), 1);
  uint32_t steps = bits - (uint32_t(exponentField - 1) << fields.fractionBits);
  return sign * steps * powerOfTwo(exponentField - fields.bias() - fields.fractionBits);
}

} // namespace

NormTensor describe(const Shape &shape, const Format &format) {
  NormTensor tensor{.type = format.type,
                    .layout = format.layout,
                    .rank = int32_t(shape.size()),
                    .flags = format.zeroPadded ? uint32_t{NORM_TENSOR_ZERO_PADDED} : 0,
                    .scale = format.scale,
                    .zeroPoint = format.zeroPoint,
                    .lowestCode = format.lowestCode,
                    .highestCode = format.highestCode};
  if (format.isSlice())
    tensor.pixelPitch = format.channelsBefore + shape[1] + format.channelsAfter;
  std::ranges::copy(shape, tensor.sizes);
  return tensor;
}

std::string toString(const Shape &shape) {
  std::string text = "[";
  for (int64_t size : shape)
    text.append(text.size() > 1 ? "," : "").append(std::to_string(size));
  return text + "]";
}

std::string toString(const Shape &shape, const Format &format) {
  constexpr std::array kTypeNames{" f32", " f16", " bf16", " int8", " int32"};
  constexpr std::array kLayoutNames{" linear", " hwc", " hwc8", " chw4", " chw32"};
  return toString(shape) + kTypeNames.at(format.type) + kLayoutNames.at(format.layout) +
         (format.zeroPadded ? " zero-padded" : "") + (format.isSlice() ? " slice" : "");
}

int64_t elementBytes(NormType type) {
  return type == NORM_I8 ? 1 : type == NORM_F16 || type == NORM_BF16 ? 2 : 4;
}

double ulp(NormType type, double value) {
  FloatFields fields = fieldsOf(type);
  return powerOfTwo(fields.exponentOf(value) - fields.fractionBits);
}

uint32_t encode(const Format &format, double value) {
  if (format.type == NORM_I32)
    return uint32_t(int32_t(value));
  if (format.type != NORM_I8)
    return encodeFloat(fieldsOf(format.type), value);
  double code = double(std::rint(float(value) / format.scale)) + format.zeroPoint;
  return uint8_t(int(std::clamp<double>(code, format.lowestCode, format.highestCode)));
}

double decode(const Format &format, uint32_t bits) {
  if (format.type == NORM_I32)
    return int32_t(bits);
  if (format.type == NORM_I8)
    return double(int8_t(bits) - format.zeroPoint) * format.scale;
  return decodeFloat(fieldsOf(format.type), bits);
}

uint32_t loadBits(const Bytes &bytes, NormType type, int64_t offset) {
  uint32_t bits = 0;
  for (int64_t size = elementBytes(type), byte = 0; byte < size; ++byte)
    bits |= uint32_t{bytes[offset * size + byte]} << (8 * byte);
  return bits;
}

Placement::Placement(const Shape &shape, NormLayout layout)
    : layout(layout), batch(shape.empty() ? 1 : shape[0]),
      channels(shape.size() < 2 ? 1 : shape[1]), plane(countElements(shape, 2)),
      vectorWidth(layout == NORM_CHANNEL_LAST_8 ? 8
                  : layout == NORM_BLOCKED_4    ? 4
                  : layout == NORM_BLOCKED_32   ? 32
                                                : 1),
      paddedChannels((channels + vectorWidth - 1) / vectorWidth * vectorWidth) {}

int64_t Placement::offset(int64_t sample, int64_t channel, int64_t pixel) const {
  if (layout == NORM_LINEAR)
    return (sample * channels + channel) * plane + pixel;
  if (layout == NORM_CHANNEL_LAST || layout == NORM_CHANNEL_LAST_8)
    return (sample * plane + pixel) * paddedChannels + channel;
  int64_t block = (sample * paddedChannels + channel) / vectorWidth;
  return (block * plane + pixel) * vectorWidth + channel % vectorWidth;
}

Margins::Margins(const Shape &shape, const Format &format) {
  if (!format.isSlice())
    return;
  before = format.channelsBefore * elementBytes(format.type);
  pixel = shape[1] * elementBytes(format.type);
  after = format.channelsAfter * elementBytes(format.type);
}

size_t Margins::wideSize(size_t denseSize) const {
  return pixel == 0 ? denseSize : denseSize / pixel * (before + pixel + after);
}

Bytes Margins::widen(const Bytes &dense) const {
  if (pixel == 0)
    return dense;
  constexpr uint8_t kMarginByte = 0xfe;
  Bytes wide(wideSize(dense.size()), kMarginByte);
  for (size_t row = 0; row < dense.size() / pixel; ++row)
    std::memcpy(&wide[wideSize(row * pixel) + before], &dense[row * pixel], pixel);
  return wide;
}

Bytes Margins::narrow(const Bytes &wide) const {
  if (pixel == 0)
    return wide;
  Bytes dense(wide.size() / wideSize(pixel) * pixel);
  for (size_t row = 0; row < dense.size() / pixel; ++row)
    std::memcpy(&dense[row * pixel], &wide[wideSize(row * pixel) + before], pixel);
  if (widen(dense) != wide)
    throw std::runtime_error("the channels beside a slice were changed");
  return dense;
}

Tensor::Tensor(Array array, const Format &format) : Array(std::move(array)), format(format) {
  if (std::ssize(values) != countElements(shape))
    throw std::invalid_argument("the values do not fill " + toString(shape));
  const Placement placement(shape, format.layout);
  const int64_t size = elementBytes(format.type);
  bytes.assign(placement.storedElements() * size, format.zeroPadded ? 0 : kNaNByte);
  auto value = values.begin();
  for (int64_t sample = 0; sample < placement.batch; ++sample)
    for (int64_t channel = 0; channel < placement.channels; ++channel)
      for (int64_t pixel = 0; pixel < placement.plane; ++pixel, ++value) {
        uint32_t bits = encode(format, *value);
        std::memcpy(&bytes[placement.offset(sample, channel, pixel) * size], &bits, size);
        *value = decode(format, bits);
      }
}

Array filled(const Shape &shape, double value) { return repeated(shape, {value}); }

Array repeated(const Shape &shape, const Values &pattern) {
  Array array{shape, Values(countElements(shape))};
  for (size_t index = 0; index < array.values.size(); ++index)
    array.values[index] = pattern[index % pattern.size()];
  return array;
}

Array unpack(const Bytes &bytes, const Shape &shape, const Format &format) {
  const Placement placement(shape, format.layout);
  Array array{shape};
  for (int64_t sample = 0; sample < placement.batch; ++sample)
    for (int64_t channel = 0; channel < placement.channels; ++channel)
      for (int64_t pixel = 0; pixel < placement.plane; ++pixel)
        array.values.push_back(
            decode(format, loadBits(bytes, format.type, placement.offset(sample, channel, pixel))));
  return array;
}

} // namespace normtest
