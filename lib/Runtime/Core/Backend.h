#pragma once

#include "Core/Problems.h"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace normrt {

struct KernelArguments {
  const void *const *inputs;
  void *const *outputs;
  void *scratch;
  void *stream;
};

struct Kernel {
  std::string name;
  /// Allocates no device memory and never waits for the device.
  std::function<void(const KernelArguments &)> run;
  size_t scratchBytes = 0;
};

/// Device memory that outlives the back end that allocated it.
using Memory = std::shared_ptr<void>;

struct AttentionProblem;
struct Convolution;
struct ConvolutionOffer;
struct Operand;
class Recipe;

/// The memory and the kernels of one device.
class Backend {
public:
  virtual ~Backend() = default;

  virtual NormDevice device() const = 0;
  virtual int ordinal() const { return 0; }
  virtual const std::string &deviceName() const = 0;
  virtual int arch() const { return 0; }
  /// One line, for a report. Asking for it allocates nothing.
  virtual const std::string &summary() const { return deviceName(); }
  /// Makes this the thread's device for the time of `work`.
  virtual void onDevice(const std::function<void()> &work) const { work(); }

  virtual Memory allocate(size_t bytes) const = 0;
  virtual void copyToDevice(void *device, const void *host, size_t bytes) const = 0;
  virtual void copyToHost(void *host, const void *device, size_t bytes) const = 0;
  virtual void digest(const NormSpan *spans, uint32_t count, uint64_t *result,
                      void *stream) const = 0;

  /// Runs `work` on a stream of the back end's own, and waits for it.
  virtual void runNow(const std::function<void(void *stream)> &work) const = 0;
  /// The milliseconds that each of `count` runs of `work` takes, after a first that is not timed.
  virtual std::vector<float> time(const std::function<void(void *stream)> &work,
                                  size_t count) const = 0;
  virtual bool isCapturing(void * /*stream*/) const { return false; }

  /// The type in which the kernels that sample or reduce take tensors of this type.
  virtual NormType samplingType(NormType type) const = 0;
  /// The type in which its library multiplies matrices of this type.
  virtual NormType productType(NormType type) const = 0;
  /// Whether its kernels heed the pitches in their problems, and its convolutions take slices.
  virtual bool takesSlices() const { return false; }

  virtual Kernel copy(size_t bytes) const = 0;
#define NORM_DECLARE_KERNEL(name, Problem) virtual Kernel name(const Problem &problem) const = 0;
  NORM_KERNELS(NORM_DECLARE_KERNEL)
#undef NORM_DECLARE_KERNEL
  virtual Kernel matmul(const MatmulProblem &problem) = 0;
  /// One that keeps the scores out of memory, if it has such a kernel for the problem.
  virtual std::optional<Kernel> attention(const AttentionProblem & /*problem*/) const { return {}; }
  /// Adds the steps of its library's convolution, with padding `before` on both sides. Returns
  /// where the result is: `output` if that suits the library, else a temporary of the same shape.
  virtual Operand addLibraryConvolution(Recipe &recipe, const ConvolutionWindow &problem,
                                        const Operand &input, const Operand &filter,
                                        const Operand &output) = 0;
  /// A kernel of its own that is faster than the library and the passes around it.
  virtual std::optional<ConvolutionOffer> chooseKernel(Recipe &recipe,
                                                       const Convolution &convolution) = 0;

  void setOption(const std::string &name, const std::string &value);

protected:
  /// Empty if it is not set.
  std::string option(const std::string &name) const;

private:
  std::map<std::string, std::string> options;
};

/// For NORM_KERNELS, in a back end's class.
#define NORM_OVERRIDE_KERNEL(name, Problem) Kernel name(const Problem &problem) const override;

std::unique_ptr<Backend> createCpuBackend();
std::unique_ptr<Backend> createCudaBackend(int ordinal);

inline constexpr const char *kCpuConvolutionOption = "cpu.convolution";
inline constexpr const char *kArchOption = "cuda.arch";
inline constexpr const char *kConvolutionOption = "cuda.convolution";
inline constexpr const char *kInstanceNormOption = "cuda.instance_norm";

} // namespace normrt
