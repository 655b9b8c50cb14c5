// Each op as plain loops in float64 over logical indices. It knows no layouts, and shares nothing
// with the runtime but the descriptors.
#pragma once

#include "Array.h"
#include "NormRuntime/NormRuntime.h"

namespace normtest::reference {

double activate(NormActivation activation, float beta, double x);

/// `residual` may be null.
Expected instanceNorm(const NormInstanceNormDesc &desc, const Array &x, const Array &scale,
                      const Array &bias, const Array *residual);

/// Of each channel of each sample, over its group. The deviation includes epsilon.
struct Statistics {
  Values means, deviations;
};
Statistics statistics(const NormStatisticsDesc &desc, const Array &x);
/// `residual` may be null.
Expected apply(const NormApplyDesc &desc, const Array &x, const Array &coefficients,
               const Array *residual);

Expected extremes(const Array &x);

/// `weight` may be null.
Expected l2Normalize(const NormL2NormalizeDesc &desc, const Array &x, const Array *weight);

struct Pooled {
  Expected maxima, argmax;
};
Pooled roiPool(const NormRoiPoolDesc &desc, const Array &x, const Array &boxes,
               int64_t pooledHeight, int64_t pooledWidth);

/// A unary op ignores `b`.
Expected elementwise(const NormElementwiseDesc &desc, const Array &a, const Array &b,
                     const Shape &shape);
/// Passes through f32, where a dequantised value is first rounded.
Expected convert(const Array &x);
Expected concat(int axis, const std::vector<Array> &inputs);
Expected pad(const NormPadDesc &desc, const Array &x, const Shape &shape);
Expected resize(const NormResizeDesc &desc, const Array &x, const Shape &shape);
Expected pool(const NormPoolDesc &desc, const Array &x);
Expected stridedCopy(const NormStridedCopyDesc &desc, const Array &x, const Shape &shape);
Expected reduce(const NormReduceDesc &desc, const Array &x);
Expected softmax(int axis, const Array &x);
/// `bias` may be null.
Expected matmul(const NormMatmulDesc &desc, const Array &a, const Array &b, const Array *bias);
/// `bias` may be null.
Expected convolution(const NormConvolutionDesc &desc, const Array &x, const Array &filter,
                     const Array *bias);
Shape convolutionShape(const NormConvolutionDesc &desc, const Shape &x, const Shape &filter);

/// From sources that are normalised and activated already. `bias` may be null. A value's magnitude
/// bounds the root of the sum of its terms' squares, as their rounding errors are independent.
Expected fusedConvolution(const NormFusedConvolutionDesc &desc, const std::vector<Array> &sources,
                          const Array &filter, const Array *bias, const Array *residual = nullptr);

} // namespace normtest::reference
