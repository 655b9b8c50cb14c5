#include "Import/Rules.h"

#include "Import/Integers.h"

namespace mlir::norm::importer {
namespace {

/// As a window's attention mask is, which compares every pair of its labels.
bool isGreatlyEnlarged(Node &node) {
  constexpr int64_t kLarge = 1 << 22, kFactor = 16;
  Shape shape(NORM_MAX_RANK, 1);
  int64_t largest = 0;
  for (unsigned index = 0; index < node.inputCount(); ++index) {
    const HostTensor &input = node.host(index);
    if (input.type == onnx::TensorProto::DOUBLE)
      return false;
    largest = std::max(largest, input.count());
    for (auto [size, own] : llvm::zip(shape, llvm::reverse(input.shape)))
      size = std::max(size, own);
  }
  return countElements(shape) > std::max(kLarge, kFactor * largest);
}

} // namespace

Item Rule::apply(Node &node) const {
  if (!build || (evaluate && node.hasOnlyHostInputs() &&
                 !(nature == Nature::Broadcasts && isGreatlyEnlarged(node))))
    return evaluate(node);
  if (nature == Nature::Moves || nature == Nature::Joins)
    return moveElements(node, build, nature == Nature::Joins ? node.inputCount() : 1);
  return build(node);
}

Rule findRule(StringRef type, StringRef domain) {
  for (ArrayRef<Rule> rules : allRules())
    for (const Rule &rule : rules)
      if (rule.type == type &&
          (rule.isPlugin || rule.domain == (domain == "ai.onnx" ? "" : domain)))
        return rule;
  return {};
}

} // namespace mlir::norm::importer
