#include "Npy.h"

#include "NpyReader.h"
#include "llvm/Support/MathExtras.h"

namespace normc {

Array readNpy(llvm::StringRef bytes, llvm::function_ref<void(llvm::ArrayRef<int64_t>)> checkShape) {
  NpyReader reader(bytes);
  checkShape(reader.shape);
  Array array(NORM_F32, reader.shape);
  reader.decodeInto(array.floats());
  array.holdsIntegers = reader.holdsIntegers;
  return array;
}

void writeNpy(Array array, llvm::raw_ostream &out) {
  constexpr size_t kAlignment = 64, kBeforeHeader = 10;
  NormTensor form = array.tensor;
  form.layout = NORM_LINEAR;
  form.type = form.type == NORM_BF16 ? NORM_F32 : form.type;
  array = std::move(array).convertedTo(form);
  std::string header = "{'descr': '";
  constexpr const char *kCodes[]{"<f4", "<f2", "", "|i1", "<i4", "|u1", "<i2", "<u2", "<i8", "|b1"};
  header += kCodes[form.type];
  header += "', 'fortran_order': False, 'shape': (";
  for (int64_t size : array.shape())
    header += std::to_string(size) + ", ";
  header += ")}";
  header.resize(llvm::alignTo(kBeforeHeader + header.size() + 1, kAlignment) - kBeforeHeader, ' ');
  header.back() = '\n';
  out << kNpyMagic << '\1' << '\0' << char(header.size() & 0xff) << char(header.size() >> 8)
      << header << llvm::StringRef(array.bytes.data(), array.bytes.size());
}

} // namespace normc
