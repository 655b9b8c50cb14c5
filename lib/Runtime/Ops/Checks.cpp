#include "Ops/Ops.h"

#include "Functions/Table.h"

#include <cmath>
#include <cstdlib>

namespace normrt {

void OpOperands::requireCounts(size_t fewestInputs, size_t mostInputs, size_t mostOutputs) const {
  require(inputs.size() >= fewestInputs, "the op takes at least ", fewestInputs, " inputs, not ",
          inputs.size());
  require(inputs.size() <= mostInputs, "the op takes at most ", mostInputs, " inputs, not ",
          inputs.size());
  require(!outputs.empty() && outputs.size() <= mostOutputs, "the op cannot have ", outputs.size(),
          " outputs");
}

void requireSpatial(const Tensor &tensor, const char *name) {
  require(tensor.rank >= 3 && tensor.rank <= 5, name, " must have rank 3 to 5, but is ", tensor);
}

void requireFloat(const Tensor &tensor, const char *name) {
  require(tensor.isFloat(), name, " must be f32, f16 or bf16, but is ", tensor);
}

void requireNumeric(const Tensor &tensor, const char *name) {
  require(!isInteger(tensor.type), name, " must be f32, f16, bf16 or int8, but is ", tensor);
}

void requireShape(const Tensor &tensor, const std::vector<int64_t> &shape, const char *name) {
  if (tensor.shape() != shape)
    fail(NORM_INVALID_ARGUMENT, name, " is ", tensor, " but must be ",
         Tensor(tensor.withLayout(NORM_LINEAR).withShape(shape)));
}

void requirePerChannel(const Tensor &tensor, int64_t channels, const char *name) {
  requireFloat(tensor, name);
  require(tensor.rank == 1 && tensor.sizes[0] == channels, name, " is ", tensor, " but there are ",
          channels, " channels");
}

Activation readActivation(NormActivation activation, float beta) {
  const auto *row = normfunctions::findRow(normfunctions::kFunctions, activation.kind);
  require(row || activation.kind == NORM_IDENTITY, "unknown activation ", activation.kind);
  const Activation function{activation.kind, activation.alpha, beta};
  if (const char *fault = findFault(function))
    fail(NORM_INVALID_ARGUMENT, row->mnemonic, " has the alpha ", function.alpha, " and the beta ",
         beta, ": ", fault);
  return function;
}

void requireTable(const Tensor &tensor, const std::vector<int64_t> &shape, const char *name) {
  const Tensor expected(NORM_F32, shape);
  require(tensor.sameOffsets(expected) && tensor.sameEncoding(expected), name, " must be ",
          expected, ", not ", tensor);
}

void requireEpsilon(float epsilon) {
  require(std::isfinite(epsilon) && epsilon >= 0,
          "epsilon must be finite and not negative, but is ", epsilon);
}

WindowAxis readWindowAxis(const NormWindow &window, int axis, int64_t taps) {
  auto checked = [&](int64_t value, int64_t lowest, const char *name) {
    constexpr int64_t kHighest = int64_t{1} << 18;
    require(value >= lowest && value <= kHighest, "the ", name, " of spatial axis ", axis, " is ",
            value, ", not in ", lowest, " to 2^18");
    return value;
  };
  return {.taps = checked(taps, 1, "window size"),
          .stride = std::max<int64_t>(checked(window.strides[axis], 0, "stride"), 1),
          .dilation = std::max<int64_t>(checked(window.dilations[axis], 0, "dilation"), 1),
          .before = checked(window.padBefore[axis], 0, "padding"),
          .after = checked(window.padAfter[axis], 0, "padding")};
}

int64_t countWindows(const WindowAxis &axis, bool ceilMode) {
  int64_t padded = axis.inputSize + axis.before + axis.after;
  int64_t room = padded - axis.span() + (ceilMode ? axis.stride - 1 : 0);
  require(room >= 0 && axis.inputSize > 0, "the input is too small: a window of ", axis.span(),
          " does not fit in a size of ", axis.inputSize, " padded to ", padded);
  int64_t count = room / axis.stride + 1;
  return ceilMode && axis.start(count - 1) >= axis.inputSize ? count - 1 : count;
}

bool readAllowTf32(int32_t allowTf32) {
  const char *forAll = std::getenv("NVIDIA_TF32_OVERRIDE");
  return allowTf32 != 0 && !(forAll && std::string_view(forAll) == "0");
}

} // namespace normrt
