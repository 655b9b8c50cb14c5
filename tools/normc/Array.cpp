#include "Array.h"

#include "Device.h"
#include "llvm/ADT/StringExtras.h"

namespace normc {

NormTensor withShape(NormTensor form, llvm::ArrayRef<int64_t> shape) {
  if (shape.size() > NORM_MAX_RANK)
    throw std::runtime_error("a rank of " + std::to_string(shape.size()) +
                             " is above the limit of 8");
  form.rank = int32_t(shape.size());
  llvm::copy(shape, form.sizes);
  return form;
}

std::string shapeText(llvm::ArrayRef<int64_t> shape) {
  auto sizes =
      llvm::map_range(shape, [](int64_t size) { return size < 0 ? "?" : std::to_string(size); });
  return shape.empty() ? "scalar" : llvm::join(sizes, "x");
}

Array::Array(const NormTensor &tensor) : tensor(tensor) {
  size_t size = 0;
  check(normTensorBytes(&tensor, &size));
  bytes.resize(size);
}

Array::Array(NormType type, llvm::ArrayRef<int64_t> shape)
    : Array(withShape({.type = type}, shape)) {}

Array Array::convertedTo(const NormTensor &form) && {
  if (form.type == tensor.type && form.layout == tensor.layout)
    return std::move(*this);
  Array result(withShape(form, shape()));
  Device cpu(NORM_CPU);
  NormConvertDesc desc{sizeof desc};
  NormOperands operands{sizeof operands, 1, &tensor, 1, &result.tensor};
  NormOp *created = nullptr;
  check(normCreateConvert(cpu.context(), &desc, &operands, &created));
  std::unique_ptr<NormOp, decltype(&normDestroyOp)> op(created, normDestroyOp);
  std::vector<char> workspace(normOpWorkspace(created));
  const void *input = bytes.data();
  void *output = result.bytes.data();
  NormBuffers buffers{sizeof buffers, 1, &input, 1, &output, workspace.data(), workspace.size()};
  check(normOpRun(created, &buffers));
  return result;
}

} // namespace normc
