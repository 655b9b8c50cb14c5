// How each ONNX op is imported.
#pragma once

#include "Import/Node.h"

namespace mlir::norm::importer {

/// The rules follow ONNX's definitions in these opsets. A later one may give any op a new meaning,
/// so read its changes to every op before raising the second.
inline constexpr int64_t kOldestOpset = 7, kNewestOpset = 29;

inline constexpr StringLiteral kOnnxRuntimeDomain = "com.microsoft";

/// What the rules of a kind of op share.
enum class Nature : uint8_t {
  Other,
  /// Its inputs are broadcast. Constants that this would enlarge greatly are left to the model's
  /// run.
  Broadcasts,
  /// It moves the elements of its first input, which may have any type.
  Moves,
  /// The same of all its inputs.
  Joins,
};

struct Rule {
  Item apply(Node &node) const;

  StringRef type;
  /// Builds ops of the dialect. Null if the op is only for constants and shapes.
  Item (*build)(Node &node) = nullptr;
  /// Computes the result now if it can, from inputs that are all host tensors. May be null.
  Item (*evaluate)(Node &node) = nullptr;
  /// For the table in the docs, in Markdown.
  StringRef limits;
  Nature nature = Nature::Other;
  /// TensorRT finds its plugins by their name, in any domain.
  bool isPlugin = false;
  /// Empty for ONNX's own.
  StringRef domain;
};

ArrayRef<Rule> activationRules();
ArrayRef<Rule> attentionRules();
ArrayRef<Rule> comparisonRules();
ArrayRef<Rule> controlFlowRules();
ArrayRef<Rule> einsumRules();
ArrayRef<Rule> elementwiseRules();
/// Those that the rows of NormFunctions.def give.
ArrayRef<Rule> functionRules();
ArrayRef<Rule> fusedRules();
ArrayRef<Rule> gatheringRules();
ArrayRef<Rule> hostRules();
ArrayRef<Rule> l2Rules();
ArrayRef<Rule> layerNormRules();
ArrayRef<Rule> matmulRules();
ArrayRef<Rule> normalizationRules();
ArrayRef<Rule> quantizationRules();
ArrayRef<Rule> quantizedOpRules();
ArrayRef<Rule> rearrangingRules();
ArrayRef<Rule> reductionRules();
ArrayRef<Rule> regionRules();
ArrayRef<Rule> resizeRules();
ArrayRef<Rule> scatteringRules();
ArrayRef<Rule> shapeRules();
ArrayRef<Rule> stridedRules();
ArrayRef<Rule> windowRules();

inline auto allRules() {
  return std::array{
      activationRules(),  attentionRules(),     comparisonRules(),   controlFlowRules(),
      einsumRules(),      elementwiseRules(),   functionRules(),     fusedRules(),
      gatheringRules(),   hostRules(),          l2Rules(),           layerNormRules(),
      matmulRules(),      normalizationRules(), quantizationRules(), quantizedOpRules(),
      rearrangingRules(), reductionRules(),     regionRules(),       resizeRules(),
      scatteringRules(),  shapeRules(),         stridedRules(),      windowRules()};
}

/// A rule without a type if there is none.
Rule findRule(StringRef type, StringRef domain = "");

} // namespace mlir::norm::importer
