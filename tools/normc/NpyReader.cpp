#include "NpyReader.h"

#include "Shape.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

#include <bit>
#include <cmath>
#include <stdexcept>

namespace normc {
namespace {

using llvm::StringRef;

/// Takes the header off `bytes`.
StringRef takeHeader(StringRef &bytes) {
  constexpr size_t kVersionBytes = 2, kLongestHeader = 1 << 16;
  if (bytes.starts_with("PK"))
    throw std::runtime_error(
        "the file is a zip archive, such as .npz; save one array with np.save");
  if (!bytes.consume_front(kNpyMagic))
    throw std::runtime_error("the file is not in NumPy's .npy format");
  size_t lengthBytes = bytes.starts_with("\1") ? 2 : 4, length = 0;
  if (bytes.size() >= kVersionBytes + lengthBytes)
    std::memcpy(&length, bytes.data() + kVersionBytes, lengthBytes);
  if (length > kLongestHeader || bytes.size() < kVersionBytes + lengthBytes + length)
    throw std::runtime_error("the .npy header is truncated");
  StringRef header = bytes.substr(kVersionBytes + lengthBytes, length);
  bytes = bytes.drop_front(kVersionBytes + lengthBytes + length);
  return header;
}

StringRef findField(StringRef header, const std::string &key, const std::string &pattern) {
  llvm::SmallVector<StringRef> groups;
  if (!llvm::Regex("['\"]" + key + "['\"] *: *" + pattern).match(header, &groups))
    throw std::runtime_error("the .npy header has no '" + key + "' of a plain array");
  return groups[1];
}

llvm::SmallVector<int64_t> readShape(StringRef header) {
  llvm::SmallVector<StringRef> words;
  llvm::SplitString(findField(header, "shape", R"(\(([0-9L, ]*)\))"), words, "L, ");
  checkRank(words.size());
  llvm::SmallVector<int64_t> shape;
  for (StringRef word : words)
    if (word.getAsInteger(10, shape.emplace_back()))
      throw std::runtime_error("the .npy header has the size " + word.str());
  return shape;
}

using Decoder = float (*)(const char *element, bool isBigEndian);

template <class Stored> float decodeAs(const char *element, bool isBigEndian) {
  std::array<char, sizeof(Stored)> bytes{};
  std::memcpy(bytes.data(), element, bytes.size());
  if (isBigEndian)
    std::reverse(bytes.begin(), bytes.end());
  auto stored = std::bit_cast<Stored>(bytes);
  if constexpr (std::is_same_v<Stored, double>)
    if (std::isfinite(stored) && std::isinf(float(stored)))
      throw std::runtime_error(llvm::formatv("the value {0:e} is too large for f32", stored));
  return float(stored);
}

Decoder findDecoder(StringRef code) {
  static constexpr std::pair<llvm::StringLiteral, Decoder> kDecoders[]{
      {"f2", decodeAs<_Float16>}, {"f4", decodeAs<float>},    {"f8", decodeAs<double>},
      {"b1", decodeAs<uint8_t>},  {"i1", decodeAs<int8_t>},   {"i2", decodeAs<int16_t>},
      {"i4", decodeAs<int32_t>},  {"i8", decodeAs<int64_t>},  {"u1", decodeAs<uint8_t>},
      {"u2", decodeAs<uint16_t>}, {"u4", decodeAs<uint32_t>}, {"u8", decodeAs<uint64_t>}};
  for (auto [name, decoder] : kDecoders)
    if (name == code)
      return decoder;
  throw std::runtime_error("the elements have NumPy's type '" + code.str() +
                           "', and are not real numbers of up to 64 bits");
}

} // namespace

NpyReader::NpyReader(StringRef file) : data(file) {
  StringRef header = takeHeader(data), type = findField(header, "descr", R"(['"]([^'"]+)['"])");
  StringRef code = type.ltrim("<>|=");
  decode = findDecoder(code);
  width = code.back() - '0';
  holdsIntegers = code.front() != 'f';
  isBigEndian = type.starts_with(">");
  isFortranOrder = findField(header, "fortran_order", "(True|False)") == "True";
  shape = readShape(header);
  uint64_t needed = width;
  for (int64_t size : shape)
    needed = llvm::SaturatingMultiply<uint64_t>(needed, size);
  if (needed != data.size())
    throw std::runtime_error("the file has " + std::to_string(data.size()) +
                             " bytes of data, but " + shapeText(shape) + ' ' + code.str() +
                             " needs " + std::to_string(needed));
}

void NpyReader::decodeInto(llvm::MutableArrayRef<float> values) const {
  llvm::SmallVector<int64_t> position(shape.size());
  for (size_t index = 0; index < count(); ++index) {
    size_t offset = index;
    if (isFortranOrder) {
      offset = 0;
      for (auto [along, size] : llvm::zip_equal(position, shape))
        offset = offset * size + along;
      for (size_t axis = 0; axis < shape.size() && ++position[axis] == shape[axis]; ++axis)
        position[axis] = 0;
    }
    values[offset] = decode(data.data() + index * width, isBigEndian);
  }
}

} // namespace normc
