#pragma once

#include "Import/Rules.h"

namespace mlir::norm::importer {

struct ScheduledNode {
  const onnx::NodeProto *proto;
  Rule rule;
};

/// The nodes that the outputs need, producers first, each with its rule. Refuses cycles, values
/// that nothing defines, and, in one message, every op that has no rule.
/// `onHost` names the inputs that are known on import.
std::vector<ScheduledNode> scheduleNodes(const onnx::GraphProto &graph,
                                         llvm::StringSet<> onHost = {});

/// A node without a name goes by its first output's.
StringRef nameOf(const onnx::NodeProto &node);

} // namespace mlir::norm::importer
