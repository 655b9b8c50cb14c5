#pragma once

#include "Core/Recipe.h"
#include "Target/Gpu.h"

struct CUstream_st;
struct cublasLtContext;

namespace normrt::cuda {

using normtarget::Gpu;

class CudnnHandle;

class CudaBackend final : public Backend {
public:
  explicit CudaBackend(int ordinal);

  NormDevice device() const override { return NORM_CUDA; }
  int ordinal() const override { return deviceOrdinal; }
  const std::string &deviceName() const override { return name; }
  int arch() const override { return hardware.arch; }
  /// Whatever is imitated.
  int realArch() const { return deviceArch; }
  const std::string &summary() const override { return summaryLine; }
  /// The part of that which decides how fast our own kernels are.
  std::string hardwareSummary() const;
  void onDevice(const std::function<void()> &work) const override;

  Memory allocate(size_t bytes) const override;
  void copyToDevice(void *device, const void *host, size_t bytes) const override;
  void copyToHost(void *host, const void *device, size_t bytes) const override;
  void digest(const NormSpan *spans, uint32_t count, uint64_t *result, void *stream) const override;
  void runNow(const std::function<void(void *)> &work) const override;
  std::vector<float> time(const std::function<void(void *)> &work, size_t count) const override;
  bool isCapturing(void *stream) const override;

  NormType samplingType(NormType type) const override { return type; }
  NormType productType(NormType type) const override {
    return type == NORM_BF16 && !gpu().features.wideProducts ? NORM_F32 : type;
  }
  bool takesSlices() const override { return true; }

  Kernel copy(size_t bytes) const override;
  NORM_KERNELS(NORM_OVERRIDE_KERNEL)
  Kernel matmul(const MatmulProblem &problem) override;
  std::optional<Kernel> attention(const AttentionProblem &problem) const override;
  Operand addLibraryConvolution(Recipe &recipe, const ConvolutionWindow &problem,
                                const Operand &input, const Operand &filter,
                                const Operand &output) override;
  std::optional<ConvolutionOffer> chooseKernel(Recipe &recipe,
                                               const Convolution &convolution) override;

  /// The hardware, less what the compiled code or an imitated card lacks.
  Gpu gpu() const;

  /// The milliseconds between the ends of consecutive calls of `enqueue`, without a graph.
  std::vector<float> timeLaunches(const std::function<void(void *)> &enqueue, size_t count) const;

private:
  int deviceOrdinal, deviceArch = 0, compiledArch = 0;
  std::string name, summaryLine;
  Gpu hardware{};
  std::shared_ptr<CUstream_st> ownStream;
  /// Made by the first convolution.
  std::shared_ptr<CudnnHandle> cudnn;
  /// Made by the first matmul.
  std::shared_ptr<cublasLtContext> cublas;
};

} // namespace normrt::cuda
