#include "Import/Schedule.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

namespace mlir::norm::importer {
namespace {

constexpr int kNoNode = -1;

/// The index of the node that defines each value.
llvm::StringMap<int> findProducers(const onnx::GraphProto &graph) {
  llvm::StringMap<int> producers;
  for (const onnx::ValueInfoProto &input : graph.input())
    producers[input.name()] = kNoNode;
  for (const onnx::TensorProto &initializer : graph.initializer())
    producers[initializer.name()] = kNoNode;
  for (int index = 0; index < graph.node_size(); ++index)
    for (const std::string &output : graph.node(index).output())
      require(output.empty() || producers.try_emplace(output, index).second, "the value '", output,
              "' is defined twice");
  producers[""] = kNoNode;
  return producers;
}

/// Depth first, without recursion, since a model may be a very long chain.
class Sorter {
public:
  Sorter(const onnx::GraphProto &graph, const llvm::StringMap<int> &producers)
      : graph(graph), producers(producers), states(graph.node_size(), State::New) {}

  void visit(int root) {
    enter(root);
    while (!path.empty()) {
      auto [index, nextInput] = path.back();
      const onnx::NodeProto &node = graph.node(index);
      if (nextInput == node.input_size()) {
        states[index] = State::Done;
        order.push_back(index);
        path.pop_back();
        continue;
      }
      ++path.back().second;
      auto producer = producers.find(node.input(nextInput));
      require(producer != producers.end(), "node '", nameOf(node), "' reads '",
              node.input(nextInput), "', which nothing defines");
      enter(producer->second);
    }
  }

  std::vector<int> order;

private:
  enum class State : uint8_t { New, Open, Done };

  void enter(int index) {
    if (index == kNoNode || states[index] == State::Done)
      return;
    require(states[index] == State::New, "node '", nameOf(graph.node(index)),
            "' is part of a cycle");
    states[index] = State::Open;
    path.emplace_back(index, 0);
  }

  const onnx::GraphProto &graph;
  const llvm::StringMap<int> &producers;
  std::vector<State> states;
  std::vector<std::pair<int, int>> path;
};

/// Keeps the file's order where it can, because exporters' order keeps few tensors alive.
std::vector<int> sortNeededNodes(const onnx::GraphProto &graph) {
  llvm::StringMap<int> producers = findProducers(graph);
  Sorter needed(graph, producers), sorted(graph, producers);
  for (const onnx::ValueInfoProto &output : graph.output()) {
    require(!output.name().empty() && producers.contains(output.name()),
            "nothing defines the output '", output.name(), "'");
    needed.visit(producers.at(output.name()));
  }
  llvm::sort(needed.order);
  for (int index : needed.order)
    sorted.visit(index);
  return sorted.order;
}

bool isStandard(const onnx::NodeProto &node) {
  return node.domain().empty() || node.domain() == "ai.onnx";
}

class UnsupportedOps {
public:
  void add(const onnx::NodeProto &node, const Rule &rule) {
    std::string label = (isStandard(node) ? "" : node.domain() + '.') + node.op_type();
    if (rule.evaluate)
      label += " of a tensor that is not constant";
    if (node.op_type() == "RPROI_TRT")
      label +=
          ", which also decodes and suppresses proposals: export its pooling stage as MaxRoiPool";
    ++uses.try_emplace(label, nameOf(node), 0).first->second.second;
  }

  void refuseIfAny() const {
    std::string lines;
    std::vector<Refusal::Blame> blamed;
    for (const auto &[label, use] : uses) {
      lines += "\n  " + label + " (node '" + use.first.str() + "'" +
               (use.second > 1 ? " and " + std::to_string(use.second - 1) + " more)" : ")");
      blamed.push_back({use.first.str(), "it is not supported"});
    }
    if (!uses.empty())
      throw Refusal("these ops are not supported:" + lines, blamed);
  }

private:
  /// The first node of each kind, and their number.
  std::map<std::string, std::pair<StringRef, int>> uses;
};

} // namespace

StringRef nameOf(const onnx::NodeProto &node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

std::vector<ScheduledNode> scheduleNodes(const onnx::GraphProto &graph, llvm::StringSet<> onHost) {
  onHost.insert("");
  for (const onnx::TensorProto &initializer : graph.initializer())
    onHost.insert(initializer.name());

  std::vector<ScheduledNode> schedule;
  UnsupportedOps unsupported;
  for (int index : sortNeededNodes(graph)) {
    const onnx::NodeProto &node = graph.node(index);
    Rule rule = findRule(node.op_type(), node.domain());
    bool isKnown = node.op_type() == "Shape" || node.op_type() == "Size" ||
                   llvm::all_of(node.input(),
                                [&](const std::string &input) { return onHost.contains(input); });
    if (isKnown && (rule.evaluate || !rule.build))
      onHost.insert_range(node.output());
    if (!rule.build && !(isKnown && rule.evaluate))
      unsupported.add(node, rule);
    schedule.push_back({&node, rule});
  }
  unsupported.refuseIfAny();
  return schedule;
}

} // namespace mlir::norm::importer
