// Owning handles for the C API. A failure is a std::runtime_error with the runtime's message.
#pragma once

#include "Array.h"
#include "Compiler/Program.h"

#include <memory>
#include <stdexcept>

namespace normc {

inline void check(NormStatus status) {
  if (status != NORM_OK)
    throw std::runtime_error(normLastError());
}

class Device {
public:
  explicit Device(NormDevice kind);
  NormContext *context() const { return handle.get(); }
  std::shared_ptr<void> allocate(size_t bytes) const;

  NormDevice kind;

private:
  std::shared_ptr<NormContext> handle;
};

struct Port {
  std::string name;
  NormTensor tensor;

  llvm::ArrayRef<int64_t> shape() const { return {tensor.sizes, size_t(tensor.rank)}; }
};

struct Model {
  explicit Model(const std::string &path);
  /// Compiles the program, unless `cacheFolder` has its library. An empty name is no cache.
  Model(Program &program, const CompileOptions &options, const std::string &cacheFolder);

  std::shared_ptr<NormModel> handle;
  std::vector<Port> inputs, outputs;
};

/// A model prepared on a device, with its inputs in place there.
class Execution {
public:
  Execution(Device chosen, const Model &model, llvm::ArrayRef<Array> inputs);

  std::vector<Array> run();
  /// The milliseconds of each run.
  std::vector<float> time(size_t runs);
  size_t workspaceBytes() const { return normPlanWorkspace(plan.get()); }
  std::string timings() const { return normPlanTimings(plan.get()); }

private:
  void *allocate(size_t bytes);
  NormBuffers buffers() const;

  Device device;
  std::shared_ptr<NormPlan> plan;
  std::vector<std::shared_ptr<void>> memory;
  std::vector<NormTensor> outputTensors;
  std::vector<void *> inputPointers, outputPointers;
  void *workspace = nullptr;
};

} // namespace normc
