// The rows of NormFunctions.def.
#pragma once

#include "Functions/Function.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

namespace normfunctions {

enum class Parameters : uint8_t { None, Slope, Line, Bounds };

/// What a function needs inside a network in f16.
enum class Range : uint8_t {
  /// It stays in f32 only where its input is.
  Follows,
  /// It also reads f32 unrounded, and so may bring a value back into range.
  Computes,
  /// It can overflow from ordinary values.
  Grows,
};

struct FunctionRow {
  /// The op that imports as the function, if it needs no rule of its own.
  struct Onnx {
    std::string_view type;
    /// The defaults of its attributes of these names.
    float alpha = 0, beta = 0;
    /// Tells neighbouring rows of one type apart. The first has the default.
    std::string_view attribute, value;
  };

  int32_t kind;
  std::string_view mnemonic;
  Parameters parameters;
  Onnx onnx;
  Range range = Range::Follows;
  bool isIdempotent = false;
};

/// When a binary function can overflow f16 from ordinary values.
enum class Growth : uint8_t { Never, OfOneOperandTwice, Always };

struct BinaryRow {
  int32_t kind;
  /// The right operand that changes nothing.
  std::optional<float> neutral;
  bool commutes = false;
  Growth growth = Growth::Never;
};

inline constexpr FunctionRow kFunctions[]{
#define NORM_FUNCTION(constant, code, Name, name, takes, summary, ...)                             \
  {.kind = (code), .mnemonic = #name, .parameters = Parameters::takes, __VA_ARGS__},
#include "NormRuntime/NormFunctions.def"
};

inline constexpr BinaryRow kBinaries[]{
#define NORM_BINARY(constant, code, Name, name, summary, ...) {.kind = (code), __VA_ARGS__},
#include "NormRuntime/NormFunctions.def"
};

/// Any row, as a step of a formula.
struct StepRow {
  int32_t kind;
  bool isBinary;
  std::string_view mnemonic;
  /// Counts a function's parameters too.
  int operands;
  std::string_view onnx;
};

/// Null if there is none, as for the identity.
template <class Row, size_t Count> const Row *findRow(const Row (&rows)[Count], int32_t kind) {
  for (const Row &row : rows)
    if (row.kind == kind)
      return &row;
  return nullptr;
}

inline Parameters parametersOf(int32_t kind) {
  const FunctionRow *row = findRow(kFunctions, kind);
  return row ? row->parameters : Parameters::None;
}

constexpr int countOf(Parameters parameters) {
  return parameters == Parameters::None ? 0 : parameters == Parameters::Slope ? 1 : 2;
}

inline constexpr StepRow kSteps[]{
#define NORM_FUNCTION(constant, code, Name, name, takes, ...)                                      \
  {code, false, #name, 1 + countOf(Parameters::takes)},
#define NORM_BINARY(constant, code, Name, name, ...) {code, true, #name, 2},
#define NORM_STEP(constant, code, Name, name, operands, onnx) {code, false, #name, operands, onnx},
#include "NormRuntime/NormFunctions.def"
};

/// Both are null if there is none.
inline const StepRow *findStep(std::string_view mnemonic) {
  const auto *found = std::ranges::find(kSteps, mnemonic, &StepRow::mnemonic);
  return found == std::end(kSteps) ? nullptr : found;
}
inline const StepRow *findStep(const NormStep &step) {
  const auto *found = std::ranges::find_if(kSteps, [&](const StepRow &row) {
    return row.kind == step.kind && row.isBinary == (step.isBinary != 0);
  });
  return found == std::end(kSteps) ? nullptr : found;
}

/// Whether the step is a row that can also be an activation.
inline bool isActivation(const NormStep &step) {
  return step.isBinary == 0 && findRow(kFunctions, step.kind) != nullptr;
}

/// What is wrong with the parameters, or null.
inline const char *findFault(Function function) {
  const auto [kind, alpha, beta] = function;
  switch (parametersOf(kind)) {
  case Parameters::None:
    break;
  case Parameters::Slope:
    return std::isfinite(alpha) ? nullptr : "alpha must be finite";
  case Parameters::Line:
    return std::isfinite(alpha) && std::isfinite(beta) ? nullptr : "alpha and beta must be finite";
  case Parameters::Bounds:
    return std::isnan(alpha) || std::isnan(beta) ? "a bound is NaN" : nullptr;
  }
  return nullptr;
}

/// The same of a step that comes after this many inputs and steps.
inline const char *findFault(const NormStep &step, int valuesBefore) {
  const StepRow *row = findStep(step);
  if (!row)
    return "its function is unknown";
  for (int index = 0; index < row->operands; ++index) {
    if (step.operands[index] < NORM_NUMBER || step.operands[index] >= valuesBefore)
      return "an operand is neither an input nor an earlier step";
    if (index > 0 && isActivation(step) && step.operands[index] != NORM_NUMBER)
      return "its parameters must be numbers";
  }
  return isActivation(step) ? findFault({step.kind, step.numbers[1], step.numbers[2]}) : nullptr;
}

} // namespace normfunctions
