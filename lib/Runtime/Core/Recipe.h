// An op is a short sequence of kernels: usually one, with conversions around it when an operand is
// not in a form that the kernel takes.
#pragma once

#include "Core/Backend.h"
#include "Core/WeightStore.h"

namespace normrt {

/// Of everything that the runtime places in a workspace. cuDNN's fastest engines want this much.
inline constexpr int64_t kBufferAlignment = 256;

struct Operand {
  enum class Place : uint8_t { Input, Output, Workspace, Constant };

  Tensor tensor;
  Place place;
  /// The index of the input or output, or the offset in the workspace.
  size_t position = 0;
  std::shared_ptr<const Constant> constant;

  /// The same memory, described otherwise.
  Operand as(const Tensor &view) const { return {view, place, position, constant}; }
  bool sharesMemoryWith(const Operand &other) const {
    return place == other.place && position == other.position && constant == other.constant;
  }
};

class Op {
public:
  size_t workspaceBytes() const { return temporaryBytes + scratchBytes; }
  const std::string &kernelNames() const { return names; }
  /// A line for each choice that was made by timing.
  const std::string &timings() const { return timed; }
  void run(const KernelArguments &arguments) const;

private:
  friend class Recipe;

  struct Slot {
    Operand::Place place;
    size_t position;
    Memory constant;
  };
  struct Launch {
    Kernel kernel;
    std::vector<Slot> slots; // inputs, then outputs
    size_t inputCount;
    mutable std::vector<void *> pointers;
  };

  std::vector<Launch> launches;
  std::string names, timed;
  size_t temporaryBytes = 0, scratchBytes = 0;
};

/// Builds an Op.
class Recipe {
public:
  Recipe(Backend &backend, WeightStore &weights) : backend(backend), weights(weights) {}

  /// `data` is host memory, and must last until finish().
  Operand constant(const Tensor &tensor, const void *data) const;
  Operand temporary(const Tensor &tensor);

  void add(Kernel kernel, const std::vector<Operand> &inputs, const std::vector<Operand> &outputs);
  /// The kernel's result as a new operand. For a constant input that is a constant, so packing a
  /// weight costs a run nothing. `variant` tells apart kernels of the same name and result type.
  Operand derive(Kernel kernel, const Operand &input, const Tensor &result,
                 const std::string &variant = "");

  void noteTiming(const std::string &line) { op.timed += line + '\n'; }

  Op finish() { return std::move(op); }

  Backend &backend;

private:
  WeightStore &weights;
  Op op;
};

} // namespace normrt
