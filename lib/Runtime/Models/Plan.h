#pragma once

#include "Core/Recipe.h"
#include "Models/Buffers.h"
#include "Models/Model.h"

/// A model prepared for one set of input shapes. The model's own code drives it, step by step.
struct NormPlan {
public:
  using Model = normrt::Model;
  using Backend = normrt::Backend;
  using Tensor = normrt::Tensor;

  /// Without a back end it only works out the sizes, and cannot run.
  NormPlan(std::shared_ptr<const Model> model, Backend *backend, const std::vector<Tensor> &inputs);

  const normrt::Signature &signature() const { return ports; }
  /// Those of its ops, without repeats.
  const std::string &timings() const { return timed; }
  Tensor output(size_t index) const;
  void run(const NormBuffers *buffers);
  std::vector<float> time(const NormBuffers *buffers, size_t count);

  // For the model's code. After one has failed, the rest do nothing.
  int64_t inputSize(uint32_t input, int axis) noexcept;
  void setSize(uint32_t value, int axis, int64_t size) noexcept;
  void setField(uint32_t index, uint32_t offset, int64_t field) noexcept;
  void assertSizes(bool holds, uint32_t message) noexcept;
  NormStatus prepareStep(uint32_t index) noexcept;
  NormStatus runStep(uint32_t index) noexcept;

  const std::shared_ptr<const Model> model;
  /// normPrepare calls not yet released.
  int users = 0;
  /// A CUDA graph holds pointers into it.
  bool captured = false;

private:
  /// Which of the model's functions is being called.
  enum class Phase : uint8_t { Idle, Prepare, Run };

  void bindInputs(const std::vector<Tensor> &inputs);
  Tensor tensorOf(uint32_t value) const;
  bool joinsSlices(const NormLibraryStep &step) const;
  void createStep(uint32_t index);
  void placeBuffers();
  void launch(const NormBuffers &given, void *stream);
  void *address(uint32_t value) const;
  void call(Phase which);
  template <class Body> NormStatus unlessFailed(Phase wanted, Body body) noexcept;
  template <class Body> void withStep(uint32_t step, Body body);
  int64_t &sizeOf(uint32_t value, int axis);

  Backend *backend;
  std::vector<NormTensor> tensors;
  std::vector<char> descriptors;
  std::vector<normrt::Op> ops;
  /// Of each buffer, and then of each step's scratch.
  std::vector<size_t> offsets;
  normrt::Signature ports;
  std::string timed;

  normrt::KernelArguments arguments{};
  const volatile int32_t *interrupt = nullptr;
  std::vector<void *> stepPointers;
  Phase phase = Phase::Idle;
  NormStatus status = NORM_OK;
};
