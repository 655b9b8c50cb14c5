// The ops of the C API. Each validates its operands and adds its kernels to a recipe.
#pragma once

#include "Core/Convolution.h"
#include "Core/Error.h"
#include "NormRuntime/NormLibrary.h"

#include <optional>

namespace normrt {

struct OpOperands {
  std::vector<Operand> inputs, outputs;

  void requireCounts(size_t fewestInputs, size_t mostInputs, size_t mostOutputs = 1) const;
};

Op createOp(Backend &backend, WeightStore &weights, NormOpKind kind, const void *descriptor,
            const NormOperands &operands);

#define NORM_DECLARE_ADD(Name, constant, code)                                                     \
  void add##Name(Recipe &recipe, const Norm##Name##Desc &desc, const OpOperands &operands);
NORM_OPS(NORM_DECLARE_ADD)
#undef NORM_DECLARE_ADD

// Pieces that ops are composed of.

/// activation(a kind b), where `kind` is a function of two operands or NORM_UNARY.
void addFunction(Recipe &recipe, int32_t kind, Activation activation, const OpOperands &operands);
/// Its kernel, for dense inputs that have the output's layout, or are linear.
Kernel elementwiseKernel(const Backend &backend, int32_t kind, Activation activation,
                         const std::vector<Tensor> &inputs, const Tensor &output);

/// `operand` in the layout and type of a dense `form`, with zero padding. Copies only if it must.
Operand converted(Recipe &recipe, const Operand &operand, const Tensor &form);
/// Where to compute a result in the layout and type of `form`: `output` itself, or a temporary.
Operand staging(Recipe &recipe, const Operand &output, const Tensor &form);
/// Converts a result into `output`, unless it is there already.
void deliver(Recipe &recipe, const Operand &result, const Operand &output);

/// Linear, in the type in which the back end samples such a tensor.
Tensor sampledForm(const Recipe &recipe, const Tensor &tensor);

/// Whether `tensor` is a slice that, but for its pitch, has the layout and type of `form`.
bool isSliceLike(const Tensor &tensor, const Tensor &form);
/// A dense copy of a slice. Any other operand as it is.
Operand gathered(Recipe &recipe, const Operand &operand);
/// Copies a dense result into a slice of its shape and type.
void scatter(Recipe &recipe, const Operand &result, const Operand &slice);

/// A copy of `operand`, which is linear, with its axes of size 1 repeated to give `shape`.
Operand expanded(Recipe &recipe, const Operand &operand, const std::vector<int64_t> &shape);

/// Sets every element of a float tensor.
void fill(Recipe &recipe, const Operand &output, double value);
/// `operand` with zeros around it. `before` has an entry for each axis.
Operand zeroExtended(Recipe &recipe, const Operand &operand, const std::vector<int64_t> &before,
                     const std::vector<int64_t> &shape);

/// Takes `sums`, which it may overwrite, through the epilogue, a pass at a time.
void addEpilogue(Recipe &recipe, Operand sums, const Epilogue &epilogue);
/// Only the last of those steps: the statistics and the extremes.
void measureOutput(Recipe &recipe, const Epilogue &epilogue);

void addAnyConvolution(Recipe &recipe, const Convolution &convolution);
/// As a sequence of ops around the library's convolution.
void addComposedConvolution(Recipe &recipe, const Convolution &convolution);
/// Adds nothing, and returns false, unless one of the back end's kernels runs all of it.
bool addIfOffered(Recipe &recipe, const Convolution &convolution);
/// The source's tensor after its norm, if it has one, and then in `type`.
Operand normalized(Recipe &recipe, const ConvolutionSource &source, NormType type);
/// The source of an int8 convolution as a dense tensor of the codes that are multiplied.
Operand codesOf(Recipe &recipe, const ConvolutionSource &source);
Tensor upsampledTensor(const ConvolutionSource &source);
Tensor joinedTensor(const std::vector<ConvolutionSource> &sources);

// Checks that several ops make.

void requireSpatial(const Tensor &tensor, const char *name);
void requireFloat(const Tensor &tensor, const char *name);
void requireNumeric(const Tensor &tensor, const char *name);
void requireShape(const Tensor &tensor, const std::vector<int64_t> &shape, const char *name);
void requirePerChannel(const Tensor &tensor, int64_t channels, const char *name);
/// Linear and in f32.
void requireTable(const Tensor &tensor, const std::vector<int64_t> &shape, const char *name);
void requireEpsilon(float epsilon);
void requireCoefficients(const Tensor &coefficients, const Tensor &x);

InstanceNormProblem readStatistics(const NormStatisticsDesc &desc, const OpOperands &operands);
Activation readActivation(NormActivation activation, float beta);
/// False whatever is asked if NVIDIA's own switch for all its libraries is off.
bool readAllowTf32(int32_t allowTf32);

void checkConcat(const NormConcatDesc &desc, const OpOperands &operands);

/// Spatial axis `axis` of a window, without its sizes.
WindowAxis readWindowAxis(const NormWindow &window, int axis, int64_t taps);
/// How many windows fit in the padded input.
int64_t countWindows(const WindowAxis &axis, bool ceilMode);

} // namespace normrt
