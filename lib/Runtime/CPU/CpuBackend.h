#pragma once

#include "Core/Recipe.h"

namespace normrt::cpu {

class CpuBackend final : public Backend {
public:
  CpuBackend();

  NormDevice device() const override { return NORM_CPU; }
  const std::string &deviceName() const override { return name; }

  Memory allocate(size_t bytes) const override;
  void copyToDevice(void *device, const void *host, size_t bytes) const override;
  void copyToHost(void *host, const void *device, size_t bytes) const override;
  void digest(const NormSpan *spans, uint32_t count, uint64_t *result, void *stream) const override;
  void runNow(const std::function<void(void *)> &work) const override { work(nullptr); }
  std::vector<float> time(const std::function<void(void *)> &work, size_t count) const override;

  NormType samplingType(NormType /*type*/) const override { return NORM_F32; }
  NormType productType(NormType /*type*/) const override { return NORM_F32; }

  Kernel copy(size_t bytes) const override;
  NORM_KERNELS(NORM_OVERRIDE_KERNEL)
  Kernel matmul(const MatmulProblem &problem) override;
  Operand addLibraryConvolution(Recipe &recipe, const ConvolutionWindow &problem,
                                const Operand &input, const Operand &filter,
                                const Operand &output) override;
  std::optional<ConvolutionOffer> chooseKernel(Recipe &recipe,
                                               const Convolution &convolution) override;

private:
  std::string name;
};

} // namespace normrt::cpu
