#include "Array.h"

#include "Device.h"

namespace normc {

NormTensor withShape(NormTensor form, llvm::ArrayRef<int64_t> shape) {
  checkRank(shape.size());
  form.rank = int32_t(shape.size());
  llvm::copy(shape, form.sizes);
  return form;
}

Array::Array(const NormTensor &tensor) : tensor(tensor) {
  size_t size = 0;
  check(normTensorBytes(&tensor, &size));
  bytes.resize(size);
}

Array::Array(NormType type, llvm::ArrayRef<int64_t> shape)
    : Array(withShape({.type = type}, shape)) {}

bool Array::holds(llvm::function_ref<bool(float)> test) const {
  if (tensor.type != NORM_F32 || tensor.layout != NORM_LINEAR)
    return tensor.type < NORM_I32 && Array(*this).convertedTo({.type = NORM_F32}).holds(test);
  const llvm::ArrayRef values(reinterpret_cast<const float *>(bytes.data()),
                              bytes.size() / sizeof(float));
  return std::ranges::any_of(values, test);
}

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
