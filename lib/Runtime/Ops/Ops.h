// The ops of the C API. Each validates its operands and adds its kernels to a recipe.
#pragma once

#include "Error.h"
#include "NormRuntime/NormLibrary.h"
#include "Recipe.h"

#include <optional>

namespace normrt {

struct OpOperands {
  std::vector<Operand> inputs, outputs;

  void requireCounts(size_t fewestInputs, size_t mostInputs, size_t mostOutputs = 1) const;
};

Op createOp(Backend &backend, WeightStore &weights, NormOpKind kind, const void *descriptor,
            const NormOperands &operands);

void addInstanceNorm(Recipe &recipe, const NormInstanceNormDesc &desc, const OpOperands &operands);
void addElementwise(Recipe &recipe, const NormElementwiseDesc &desc, const OpOperands &operands);
void addConvert(Recipe &recipe, const NormConvertDesc &desc, const OpOperands &operands);
void addConvolution(Recipe &recipe, const NormConvolutionDesc &desc, const OpOperands &operands);
void addConcat(Recipe &recipe, const NormConcatDesc &desc, const OpOperands &operands);
void addPad(Recipe &recipe, const NormPadDesc &desc, const OpOperands &operands);
void addResize(Recipe &recipe, const NormResizeDesc &desc, const OpOperands &operands);
void addPool(Recipe &recipe, const NormPoolDesc &desc, const OpOperands &operands);
void addL2Normalize(Recipe &recipe, const NormL2NormalizeDesc &desc, const OpOperands &operands);
void addRoiPool(Recipe &recipe, const NormRoiPoolDesc &desc, const OpOperands &operands);
void addStatistics(Recipe &recipe, const NormStatisticsDesc &desc, const OpOperands &operands);
void addApply(Recipe &recipe, const NormApplyDesc &desc, const OpOperands &operands);
void addFusedConvolution(Recipe &recipe, const NormFusedConvolutionDesc &desc,
                         const OpOperands &operands);
void addMatmul(Recipe &recipe, const NormMatmulDesc &desc, const OpOperands &operands);
void addStridedCopy(Recipe &recipe, const NormStridedCopyDesc &desc, const OpOperands &operands);
void addReduce(Recipe &recipe, const NormReduceDesc &desc, const OpOperands &operands);
void addSoftmax(Recipe &recipe, const NormSoftmaxDesc &desc, const OpOperands &operands);

// Pieces that ops are composed of.

/// The kernel for dense inputs that have the output's layout, or are linear.
Kernel elementwiseKernel(const Backend &backend, const NormElementwiseDesc &desc,
                         const std::vector<Tensor> &inputs, const Tensor &output);

/// `operand` in the layout and type of a dense `form`, with zero padding. Copies only if it must.
Operand converted(Recipe &recipe, const Operand &operand, const Tensor &form);
/// Where to compute a result in the layout and type of `form`: `output` itself, or a temporary.
Operand staging(Recipe &recipe, const Operand &output, const Tensor &form);
/// Converts a result into `output`, unless it is there already.
void deliver(Recipe &recipe, const Operand &result, const Operand &output);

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

struct ExplicitPadding {
  std::vector<int64_t> before, shape;
};
/// Takes the padding out of `problem`, and returns it as padding of `larger`: the input, or the
/// output if transposed.
ExplicitPadding takePadding(ConvolutionProblem &problem, const Tensor &larger, bool onlyLopsided);
/// Backend::addConvolution for padding that may differ on the two sides of an axis.
Operand convolved(Recipe &recipe, ConvolutionProblem problem, const Operand &input,
                  const Operand &filter, const Operand &output);
/// Adds the bias to the channels of a convolution's or a matmul's result, activates it and delivers
/// it.
void finishConvolution(Recipe &recipe, const Operand &result, const std::optional<Operand> &bias,
                       NormActivation activation, const Operand &output);

// Checks that several ops make.

void requireSpatial(const Tensor &tensor, const char *name);
void requireFloat(const Tensor &tensor, const char *name);
void requireNumeric(const Tensor &tensor, const char *name);
void requireShape(const Tensor &tensor, const std::vector<int64_t> &shape, const char *name);
void requirePerChannel(const Tensor &tensor, int64_t channels, const char *name);
void requireActivation(NormActivation activation);
void requireEpsilon(float epsilon);
void requireCoefficients(const Tensor &coefficients, const Tensor &x);

InstanceNormProblem readStatistics(const NormStatisticsDesc &desc, const OpOperands &operands);
ConvolutionProblem readConvolution(const NormConvolutionDesc &desc, const Tensor &x,
                                   const Tensor &filter, const Tensor &y);

void checkConcat(const NormConcatDesc &desc, const OpOperands &operands);

/// Spatial axis `axis` of a window, without its sizes.
WindowAxis readWindowAxis(const NormWindow &window, int axis, int64_t taps);
/// How many windows fit in the padded input.
int64_t countWindows(const WindowAxis &axis, bool ceilMode);

} // namespace normrt
