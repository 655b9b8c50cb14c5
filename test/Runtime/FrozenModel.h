// The compiled model of test/Compat/v1, which has a step of every kind and needs no compiler.
// Its files are found from the repository's root.
#pragma once

#include "Harness.h"
#include "NormRuntime/NormLibrary.h"

#include <filesystem>

namespace normtest {

template <auto Destroy> struct Destroyer {
  void operator()(auto *handle) const { Destroy(handle); }
};
using Context = std::unique_ptr<NormContext, Destroyer<normDestroyContext>>;
using Model = std::unique_ptr<NormModel, Destroyer<normDestroyModel>>;
using Plan = std::unique_ptr<NormPlan, Destroyer<normReleasePlan>>;

inline constexpr const char *kFrozenModel = "test/Compat/v1/model.so";

/// The most that ‖y − ref‖₂ / ‖ref‖₂ may be, for each of its outputs.
inline constexpr double kModelError = 1e-5;

std::string readFile(const std::filesystem::path &path);

/// Its table, as if it were linked into the program.
const NormLibrary &frozenTable();

Context createContext(NormDevice device);
Model loadModel(const std::string &path = kFrozenModel);
std::vector<NormTensor> describeAll(const std::vector<Tensor> &tensors);
Plan prepare(NormContext *context, const NormModel *model, const std::vector<Tensor> &inputs);

/// Inputs with the results that they should give.
struct Example {
  std::vector<Tensor> inputs;
  std::vector<Array> results;
};

/// Its results are PyTorch's.
const Example &frozenExample();
/// An image [batch, 4, height, width], boxes, and tokens [count, 2, length, 8]. The convolutions
/// see only the image. A weight is expanded to the count.
std::vector<Tensor> randomInputs(Random &random, const Shape &image, const Shape &tokens);

/// A plan with its memory, and its inputs written.
class ModelLaunch {
public:
  ModelLaunch(NormContext *context, const NormModel *model, const std::vector<Tensor> &given);

  NormPlan *plan() const { return prepared.get(); }
  /// Valid while the launch lives.
  NormBuffers buffers(void *stream = nullptr) const;
  std::vector<Array> run(void *stream = nullptr) const;
  std::vector<Array> results() const;

private:
  Plan prepared;
  Buffer workspace;
  std::vector<Buffer> inputs, outputs;
  std::vector<Shape> outputShapes;
  std::vector<const void *> inputPointers;
  std::vector<void *> outputPointers;
};

/// The arguments with which a host's module would run the frozen example.
struct HostCall {
  HostCall();
  HostCall(const HostCall &) = delete;
  HostCall &operator=(const HostCall &) = delete;

  NormStatus prepare(NormDevice device);
  std::vector<Array> run(NormDevice device);

  static inline uint64_t key = 0;
  std::vector<int64_t> sizes;
  std::vector<Tensor> tensors;
  std::vector<void *> buffers;
};

testing::AssertionResult areClose(const std::vector<Array> &results,
                                  const std::vector<Array> &expected);
testing::AssertionResult givesFrozenResults(NormContext *context, const NormModel *model);

} // namespace normtest
