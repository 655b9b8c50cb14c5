// How each ONNX op is imported.
#pragma once

#include "Import/Node.h"

namespace mlir::norm::importer {

struct Rule {
  StringRef type;
  /// Builds ops of the dialect. Null if the op is only for constants and shapes.
  Item (*build)(Node &node) = nullptr;
  /// Computes the result now, from inputs that are all host tensors. May be null.
  Item (*evaluate)(Node &node) = nullptr;
  /// TensorRT finds its plugins by their name, in any domain.
  bool isPlugin = false;
};

ArrayRef<Rule> elementwiseRules();
ArrayRef<Rule> hostRules();
ArrayRef<Rule> l2Rules();
ArrayRef<Rule> normalizationRules();
ArrayRef<Rule> quantizationRules();
ArrayRef<Rule> regionRules();
ArrayRef<Rule> shapeRules();
ArrayRef<Rule> windowRules();

} // namespace mlir::norm::importer
