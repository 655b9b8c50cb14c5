#pragma once

#include "Transforms/Fusion/ConvolutionForms.h"

namespace mlir::norm {

struct FusionPlan {
  struct Fusion {
    Convolution convolution;
    ConvolutionForm form;
    /// The norm whose statistics it sums, or null.
    InstanceNormOp nextNorm;
  };

  /// In program order.
  std::vector<Fusion> fusions;
  /// Those that become statistics and an apply. It includes each norm that a fusion names.
  SmallVector<InstanceNormOp> splitNorms;
};

/// The fusions that give the function the lowest estimated time.
FusionPlan planFusions(Operation *function, const FusionFacts &facts);

} // namespace mlir::norm
