// If and Loop, where they can be decided on import.
#include "Import/ControlFlow.h"
#include "Import/GraphImporter.h"
#include "Import/HostArithmetic.h"
#include "Import/Rules.h"

#include <set>

namespace mlir::norm::importer {
namespace {

/// The number of inputs that closeSubgraphs added.
constexpr const char *kCapturedAttribute = "normc.captured";

void collectCaptured(const onnx::GraphProto &graph, std::set<std::string> &captured) {
  llvm::StringSet<> defined{""};
  for (const onnx::ValueInfoProto &input : graph.input())
    defined.insert(input.name());
  for (const onnx::TensorProto &initializer : graph.initializer())
    defined.insert(initializer.name());
  for (const onnx::NodeProto &node : graph.node())
    defined.insert_range(node.output());
  auto read = [&](const std::string &name) {
    if (!defined.contains(name))
      captured.insert(name);
  };
  for (const onnx::NodeProto &node : graph.node())
    llvm::for_each(node.input(), read);
  for (const onnx::ValueInfoProto &output : graph.output())
    read(output.name());
}

const onnx::GraphProto &subgraph(Node &node, StringRef name) {
  const onnx::AttributeProto *found = node.attribute(name, onnx::AttributeProto::GRAPH);
  if (!found)
    refuse("the attribute '", name, "' is missing");
  return found->g();
}

Items inputsFrom(Node &node, unsigned first) {
  return llvm::map_to_vector<0>(llvm::seq(std::min(first, node.inputCount()), node.inputCount()),
                                [&](unsigned index) { return node.input(index); });
}

bool holds(const Item &condition) {
  if (!condition.host || !condition.host->isConstant())
    refuse("its condition must be known on import, but depends on the model's input or on a "
           "dynamic size");
  return condition.host->reshaped({}).number(0) != 0;
}

Item giveAll(Node &node, Items results) {
  require(results.size() >= node.outputSlots(), "it has more outputs than its graph");
  node.furtherOutputs.assign(results.begin() + 1, results.end());
  return results.front();
}

Item importIf(Node &node) {
  node.ignore({"then_branch", "else_branch", kCapturedAttribute});
  const onnx::GraphProto &branch =
      subgraph(node, holds(node.input(0)) ? "then_branch" : "else_branch");
  return giveAll(node, importBody(branch, inputsFrom(node, 1), node.model));
}

/// Unrolls it. The limit on a model's nodes ends a loop that does not.
Item importLoop(Node &node) {
  using onnx::TensorProto;
  const onnx::GraphProto &body = subgraph(node, "body");
  const int64_t trips =
      node.has(0) ? node.constant(0, "trip count").reshaped({})[0].integer : INT64_MAX;
  Items values = inputsFrom(node, 2);
  const int64_t carried = std::ssize(values) - std::clamp<int64_t>(node.integer(kCapturedAttribute),
                                                                   0, std::ssize(values));
  require(body.output_size() > carried, "its body has too few outputs");
  Item goesOn = node.has(1) ? node.input(1) : Item(hostNumber(node, TensorProto::BOOL, 1));
  SmallVector<Items, 0> scans(body.output_size() - 1 - carried);
  for (int trip = 0; trip < trips && (!node.has(1) || holds(goesOn)); ++trip) {
    Items arguments{hostNumber(node, TensorProto::INT64, trip), goesOn};
    arguments.append(values);
    Items results = importBody(body, std::move(arguments), node.model);
    goesOn = results[0];
    std::copy_n(results.begin() + 1, carried, values.begin());
    for (auto [scan, result] : llvm::zip_equal(scans, llvm::drop_begin(results, 1 + carried))) {
      SmallVector<Size> sizes = node.sizesOf(result);
      sizes.insert(sizes.begin(), 1);
      scan.push_back(node.reshape(result, sizes));
    }
  }
  values.truncate(carried);
  for (Items &scan : scans)
    values.push_back(
        node.call("Concat", llvm::to_vector(llvm::make_pointer_range(scan)), {{"axis", 0}}));
  return giveAll(node, std::move(values));
}

} // namespace

void closeSubgraphs(google::protobuf::RepeatedPtrField<onnx::NodeProto> &nodes) {
  for (onnx::NodeProto &node : nodes) {
    SmallVector<onnx::GraphProto *> graphs;
    for (onnx::AttributeProto &attribute : *node.mutable_attribute())
      if (attribute.has_g())
        graphs.push_back(attribute.mutable_g());
    if (graphs.empty())
      continue;
    std::set<std::string> captured;
    for (onnx::GraphProto *graph : graphs) {
      closeSubgraphs(*graph->mutable_node());
      collectCaptured(*graph, captured);
    }
    // A loop may leave out its first two inputs.
    while (node.op_type() == "Loop" && node.input_size() < 2)
      node.add_input("");
    for (const std::string &name : captured) {
      node.add_input(name);
      for (onnx::GraphProto *graph : graphs)
        graph->add_input()->set_name(name);
    }
    onnx::AttributeProto &count = *node.add_attribute();
    count.set_name(kCapturedAttribute);
    count.set_type(onnx::AttributeProto::INT);
    count.set_i(std::ssize(captured));
  }
}

ArrayRef<Rule> controlFlowRules() {
  static constexpr Rule kRules[] = {
      {"If", importIf, importIf, "The condition is constant, or computed from static sizes"},
      {"Loop", importLoop, importLoop,
       "It is unrolled, so its count and its condition are as If's"}};
  return kRules;
}

} // namespace mlir::norm::importer
