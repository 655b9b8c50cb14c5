#include "ArrayFiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

#include <bit>
#include <stdexcept>

namespace normc {
namespace {

using llvm::StringRef;

constexpr llvm::StringLiteral kMagic = "\x93NUMPY";

/// Takes the header off `bytes`.
StringRef takeHeader(StringRef &bytes) {
  constexpr size_t kVersionBytes = 2, kLongestHeader = 1 << 16;
  if (!bytes.consume_front(kMagic))
    throw std::runtime_error(bytes.empty() ? "the file is empty"
                                           : "the file is not in NumPy's .npy format");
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
  llvm::SmallVector<int64_t> shape;
  for (StringRef word : words)
    if (word.getAsInteger(10, shape.emplace_back()))
      throw std::runtime_error("the .npy header has the size " + word.str());
  return shape;
}

using Decoder = float (*)(const char *element, bool isBigEndian);

template <class Stored> float decode(const char *element, bool isBigEndian) {
  std::array<char, sizeof(Stored)> bytes{};
  std::memcpy(bytes.data(), element, bytes.size());
  if (isBigEndian)
    std::ranges::reverse(bytes);
  return float(std::bit_cast<Stored>(bytes));
}

Decoder findDecoder(StringRef code) {
  static constexpr std::pair<llvm::StringLiteral, Decoder> kDecoders[]{
      {"f2", decode<_Float16>}, {"f4", decode<float>},    {"f8", decode<double>},
      {"b1", decode<uint8_t>},  {"i1", decode<int8_t>},   {"i2", decode<int16_t>},
      {"i4", decode<int32_t>},  {"i8", decode<int64_t>},  {"u1", decode<uint8_t>},
      {"u2", decode<uint16_t>}, {"u4", decode<uint32_t>}, {"u8", decode<uint64_t>}};
  for (auto [name, decoder] : kDecoders)
    if (name == code)
      return decoder;
  throw std::runtime_error("the elements have NumPy's type '" + code.str() +
                           "', and are not real numbers");
}

/// Fortran order is the order of the reversed axes.
Array fromFortranOrder(Array stored) {
  Array array(stored.tensor);
  llvm::ArrayRef<int64_t> shape = array.shape();
  llvm::SmallVector<int64_t> position(shape.size());
  for (float value : stored.floats()) {
    int64_t offset = 0;
    for (auto [index, size] : llvm::zip_equal(position, shape))
      offset = offset * size + index;
    array.floats()[offset] = value;
    for (size_t axis = 0; axis < shape.size() && ++position[axis] == shape[axis]; ++axis)
      position[axis] = 0;
  }
  return array;
}

} // namespace

Array readNpy(StringRef bytes) {
  StringRef header = takeHeader(bytes), type = findField(header, "descr", R"(['"]([^'"]+)['"])");
  bool isBigEndian = type.starts_with(">");
  StringRef code = type.ltrim("<>|=");
  Decoder decoder = findDecoder(code);
  llvm::SmallVector<int64_t> shape = readShape(header);
  uint64_t width = code.back() - '0', needed = width;
  for (int64_t size : shape)
    needed = llvm::SaturatingMultiply<uint64_t>(needed, size);
  if (needed != bytes.size())
    throw std::runtime_error("the file has " + std::to_string(bytes.size()) +
                             " bytes of data, but " + shapeText(shape) + ' ' + code.str() +
                             " needs " + std::to_string(needed));
  Array array(NORM_F32, shape);
  for (auto [index, value] : llvm::enumerate(array.floats()))
    value = decoder(bytes.data() + index * width, isBigEndian);
  if (findField(header, "fortran_order", "(True|False)") == "True")
    array = fromFortranOrder(std::move(array));
  array.holdsIntegers = code.front() != 'f';
  return array;
}

void writeNpy(Array array, llvm::raw_ostream &out) {
  constexpr size_t kAlignment = 64, kBeforeHeader = 10;
  NormTensor form = array.tensor;
  form.layout = NORM_LINEAR;
  form.type = form.type == NORM_BF16 ? NORM_F32 : form.type;
  array = std::move(array).convertedTo(form);
  std::string header = "{'descr': '";
  header += form.type == NORM_F32   ? "<f4"
            : form.type == NORM_F16 ? "<f2"
            : form.type == NORM_I8  ? "|i1"
                                    : "<i4";
  header += "', 'fortran_order': False, 'shape': (";
  for (int64_t size : array.shape())
    header += std::to_string(size) + ", ";
  header += ")}";
  header.resize(llvm::alignTo(kBeforeHeader + header.size() + 1, kAlignment) - kBeforeHeader, ' ');
  header.back() = '\n';
  out << kMagic << '\1' << '\0' << char(header.size() & 0xff) << char(header.size() >> 8) << header
      << StringRef(array.bytes.data(), array.bytes.size());
}

} // namespace normc
