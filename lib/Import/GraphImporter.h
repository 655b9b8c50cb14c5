#pragma once

#include "Import/Schedule.h"

namespace mlir::norm::importer {

/// Applies the rules to the nodes of one graph: the model's own, a branch, or a loop's body.
class GraphImporter {
public:
  GraphImporter(const onnx::GraphProto &graph, ModelScope &model) : graph(graph), model(model) {}

  /// Lets it take the data out of the initializers, which are then read only once.
  void consume(onnx::GraphProto &same);
  bool isInitializer(StringRef name) const { return initializers.contains(name); }
  void define(StringRef name, Item item);
  /// Gives the graph's outputs.
  Items import(ArrayRef<ScheduledNode> schedule);

private:
  Item &find(StringRef name);
  void addNode(const ScheduledNode &scheduled);

  const onnx::GraphProto &graph;
  ModelScope &model;
  llvm::StringMap<onnx::TensorProto *> initializers;
  llvm::StringMap<int64_t> readsLeft;
  llvm::StringMap<Item> items;
};

/// Gives the outputs of a branch or of a loop's body.
Items importBody(const onnx::GraphProto &body, Items arguments, ModelScope &model);

} // namespace mlir::norm::importer
