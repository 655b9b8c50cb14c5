#pragma once

#include "CUDA/Convolution/Library/ConvolutionProbe.h"
#include "CUDA/CudaBackend.h"

namespace normrt::cuda {

/// Padding lanes count as channels. They are zero in a real input and filter.
StridedShape stridedShapeOf(const Tensor &tensor);

/// Memory for the tensor, filled with the pattern over and over.
Memory repeating(const CudaBackend &backend, std::span<const float> pattern, const Tensor &tensor);

/// The device's side of a ConvolutionProbe: the memory on which engines are timed and checked.
class EngineTrial {
public:
  EngineTrial(const CudaBackend &backend, const ConvolutionWindow &problem, const Tensor &x,
              const Tensor &w, const Tensor &y);

  /// Nothing if the kernel takes `best` milliseconds or more.
  std::optional<float> millisecondsBelow(float best, const Kernel &kernel, void *scratch) const;
  bool givesRightResult(const Kernel &kernel, void *scratch) const;

private:
  void enqueue(const Kernel &kernel, void *scratch, void *stream) const;

  const CudaBackend &backend;
  const Tensor &y;
  const ConvolutionProbe probe;
  const Memory input, filter, output;
};

} // namespace normrt::cuda
