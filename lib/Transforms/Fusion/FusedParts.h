#pragma once

#include "Transforms/Fusion/ConvolutionForms.h"

namespace mlir::norm {

/// What a fused convolution has that its convolution and its form do not say.
struct FusedParts {
  /// The scale may be null.
  Value filter, scale;
  /// Without their repeats.
  SmallVector<FusedConvolutionOp::Source, NORM_MAX_SOURCES> sources;
  /// The norm whose statistics it sums, or null.
  InstanceNormOp nextNorm;
  /// The types of its results after the first.
  SmallVector<Type> others;
};

FusedConvolutionOp createFused(OpBuilder &builder, const Convolution &convolution,
                               const ConvolutionForm &form, FusedParts parts);

} // namespace mlir::norm
