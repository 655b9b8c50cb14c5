// The families of convolution kernels. Each answers whether it can run a convolution, in which
// ways, and how fast. They only compute, so they need no GPU.
#pragma once

#include "CUDA/Convolution/Standings.h"
#include "Core/Convolution.h"
#include "Target/Times.h"

namespace normrt::cuda {

struct ConvolutionRequest {
  ConvolutionRequest(const Convolution &convolution, const normtarget::Gpu &gpu);

  const Convolution &convolution;
  const normtarget::Gpu &gpu;
  normtarget::ConvolutionShape shape;
};

/// The fastest first. Empty if the family cannot run it.
using Offers = std::vector<ConvolutionOffer>;

Offers offerDepthwise(const ConvolutionRequest &request);
Offers offerPointwise(const ConvolutionRequest &request);
Offers offerFused(const ConvolutionRequest &request);

/// Otherwise a kernel of its own applies the source's norm first.
bool isNormalizedOnLoad(const ConvolutionSource &source, NormType type);

/// Those of all families.
class ConvolutionOffers {
public:
  ConvolutionOffers(const Convolution &convolution, const normtarget::Gpu &gpu);

  /// The first that beats composing the convolution, if one does. A `forced` name is taken at any
  /// price.
  std::optional<ConvolutionOffer> choose(const std::string &forced) const;

  /// What is worth timing, with the estimates, the favourite first: the composed call and the fused
  /// kernel's best tilings. Empty if there is nothing to compare, or a simpler kernel is chosen.
  Standings listEntrants() const;

private:
  Offers offers;
  double composed;
  bool mayFuse;
};

} // namespace normrt::cuda
