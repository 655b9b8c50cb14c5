#pragma once

#include "NormRuntime/NormLibrary.h"
#include "SharedLibrary.h"
#include "WeightStore.h"

#include <span>

namespace normrt {

/// A compiled library whose tables have been checked.
class Model {
public:
  explicit Model(const std::string &path);

  const char *text(uint32_t offset) const { return &texts[offset]; }
  const NormLibraryBuffer &bufferOf(uint32_t value) const { return buffers[values[value].buffer]; }
  /// Its inputs, then its outputs.
  std::span<const uint32_t> operandsOf(const NormLibraryStep &step) const {
    return operands.subspan(step.firstOperand, size_t{step.inputCount} + step.outputCount);
  }

private:
  void checkTables() const;

  SharedLibrary file;

public:
  const NormLibrary &library;
  std::span<const NormLibraryPort> inputs, outputs;
  std::span<const NormLibraryValue> values;
  std::span<const NormLibraryBuffer> buffers;
  std::span<const NormLibraryStep> steps;
  std::span<const uint32_t> operands;
  std::span<const char> descriptors, texts, weights;
  mutable WeightStore packedWeights;
};

} // namespace normrt
