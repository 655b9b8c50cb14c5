// Copies between a slice of a tensor's channels and a dense tensor.
#include "Ops/Ops.h"

namespace normrt {
namespace {

Kernel copyKernel(const Backend &backend, const Tensor &from, const Tensor &to) {
  const Geometry geometry = from.geometry();
  const int64_t size = elementBytes(from.type), rowBytes = geometry.channels * size;
  auto pitchBytes = [&](const Tensor &side) {
    return side.isSlice() ? side.pitch() * size : rowBytes;
  };
  Kernel kernel = backend.concat({.rows = geometry.batch * geometry.plane,
                                  .outputPitch = pitchBytes(to),
                                  .segments = {{rowBytes, pitchBytes(from)}},
                                  .skippedBytes = pitchBytes(to) - rowBytes});
  kernel.name = to.isSlice() ? "scatter_slice" : "gather_slice";
  return kernel;
}

} // namespace

bool isSliceLike(const Tensor &tensor, const Tensor &form) {
  return tensor.isSlice() && tensor.sameEncoding(form) &&
         form.geometry().lanes == tensor.channels();
}

Operand gathered(Recipe &recipe, const Operand &operand) {
  const Tensor &x = operand.tensor;
  return x.isSlice() ? recipe.derive(copyKernel(recipe.backend, x, x.dense()), operand, x.dense())
                     : operand;
}

void scatter(Recipe &recipe, const Operand &result, const Operand &slice) {
  recipe.add(copyKernel(recipe.backend, result.tensor, slice.tensor), {result}, {slice});
}

} // namespace normrt
