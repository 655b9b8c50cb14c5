// The families of convolution kernels. Each answers whether it can run a convolution, in which
// ways, and how fast. They only compute, so they need no GPU.
#pragma once

#include "CUDA/Convolution/Standings.h"
#include "Core/Convolution.h"
#include "Target/Times.h"

namespace normrt::cuda {

struct ConvolutionRequest {
  ConvolutionRequest(const Convolution &convolution, const normtarget::Gpu &gpu);

  /// Whether the tensor cores multiply the convolution's type as it is.
  bool hasProducts() const {
    return convolution.type == NORM_F16 ||
           (convolution.type == NORM_BF16 && gpu.features.wideProducts);
  }

  const Convolution &convolution;
  const normtarget::Gpu &gpu;
  normtarget::ConvolutionShape shape;
};

/// The fastest first. Empty if the family cannot run it.
using Offers = std::vector<ConvolutionOffer>;

Offers offerDepthwise(const ConvolutionRequest &request);
Offers offerPointwise(const ConvolutionRequest &request);
Offers offerFused(const ConvolutionRequest &request);

/// The offer of the first family that beats composing the convolution, if one does. A `forced` name
/// is taken at any price.
std::optional<ConvolutionOffer> chooseOffer(const Convolution &convolution,
                                            const normtarget::Gpu &gpu, const std::string &forced);

/// What is worth timing, with the estimates, the favourite first: the composed call and the fused
/// kernel's best tilings. Empty if there is nothing to compare, or a simpler kernel is chosen.
Standings listEntrants(const Convolution &convolution, const normtarget::Gpu &gpu);

} // namespace normrt::cuda
