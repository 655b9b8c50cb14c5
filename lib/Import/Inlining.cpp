#include "Import/Inlining.h"

#include "Import/Schedule.h"
#include "Import/WireFields.h"

#include <map>

namespace mlir::norm::importer {
namespace {

using onnx::AttributeProto;
using onnx::FunctionProto;
using onnx::NodeProto;

// These fields are newer than the schema that normc is built with.
constexpr int kNodeOverload = 8, kFunctionDefaults = 11, kFunctionOverload = 13;

using FunctionKey = std::tuple<std::string, std::string, std::string>;

FunctionKey keyOf(const std::string &domain, const std::string &name, StringRef newerFields,
                  int overloadField) {
  std::string overload;
  forEachMessage(newerFields, overloadField, [&](StringRef text) { overload = text; });
  return {domain, name, overload};
}

/// One call, which gives the function's values and attributes their meaning.
class Call {
public:
  Call(const NodeProto &node, const FunctionProto &function) : node(node) {
    require(node.input_size() <= function.input_size() &&
                node.output_size() <= function.output_size(),
            "node '", nameOf(node), "' has more inputs or outputs than the function '",
            function.name(), "'");
    for (auto [index, name] : llvm::enumerate(function.input()))
      inputs[name] =
          int(index) < node.input_size() ? StringRef(node.input(int(index))) : StringRef();
    forEachMessage(function.unknown_fields(), kFunctionDefaults, [&](StringRef bytes) {
      AttributeProto fallback;
      require(fallback.ParseFromArray(bytes.data(), int(bytes.size())), "the function '",
              function.name(), "' has a damaged attribute");
      attributes[fallback.name()] = fallback;
    });
    for (const AttributeProto &given : node.attribute())
      attributes[given.name()] = given;
    // Nodes may share a name, but outputs may not.
    for (const std::string &output : node.output())
      scope = scope.empty() ? output : scope;
  }

  bool hasResult() const { return !scope.empty(); }

  std::string valueOf(const std::string &local) const {
    const auto input = inputs.find(local);
    return input != inputs.end() ? input->second.str() : local.empty() ? "" : scope + "//" + local;
  }

  NodeProto instantiate(const NodeProto &local) const {
    NodeProto copy = local;
    copy.set_name((nameOf(node) + "/" + nameOf(local)).str());
    for (std::string &name :
         llvm::concat<std::string>(*copy.mutable_input(), *copy.mutable_output()))
      name = valueOf(name);
    bindAttributes(copy);
    return copy;
  }

private:
  void bindAttributes(NodeProto &copy) const {
    auto &own = *copy.mutable_attribute();
    auto isNotGiven = [&](const AttributeProto &attribute) {
      return !attribute.ref_attr_name().empty() && !attributes.contains(attribute.ref_attr_name());
    };
    own.erase(llvm::remove_if(own, isNotGiven), own.end());
    for (AttributeProto &attribute : own) {
      if (attribute.has_g())
        for (NodeProto &inner : *attribute.mutable_g()->mutable_node())
          bindAttributes(inner);
      if (attribute.ref_attr_name().empty())
        continue;
      const std::string name = attribute.name();
      attribute = attributes.at(attribute.ref_attr_name());
      attribute.set_name(name);
    }
  }

  const NodeProto &node;
  std::string scope;
  llvm::StringMap<StringRef> inputs;
  llvm::StringMap<AttributeProto> attributes;
};

class Inliner {
public:
  explicit Inliner(const onnx::ModelProto &model) {
    for (const FunctionProto &each : model.functions())
      functions[keyOf(each.domain(), each.name(), each.unknown_fields(), kFunctionOverload)] =
          &each;
  }

  void inlineInto(onnx::GraphProto &graph, int depth = 0) {
    google::protobuf::RepeatedPtrField<NodeProto> given;
    given.Swap(graph.mutable_node());
    for (NodeProto &node : given)
      add(graph, std::move(node), depth);
  }

private:
  void add(onnx::GraphProto &graph, NodeProto node, int depth) {
    const auto found = findRule(node.op_type(), node.domain()).type.empty()
                           ? functions.find(keyOf(node.domain(), node.op_type(),
                                                  node.unknown_fields(), kNodeOverload))
                           : functions.end();
    if (found == functions.end()) {
      for (AttributeProto &attribute : *node.mutable_attribute())
        if (attribute.has_g())
          inlineInto(*attribute.mutable_g(), depth + 1);
      *graph.add_node() = std::move(node);
      return;
    }
    constexpr int kDeepest = 64;
    const FunctionProto &function = *found->second;
    require(depth < kDeepest, "the function '", function.name(),
            "' calls itself, or lies more than ", kDeepest, " calls deep");
    count(function, functionBytes);
    const Call call(node, function);
    if (!call.hasResult())
      return;
    for (const NodeProto &local : function.node())
      add(graph, counted(call.instantiate(local)), depth + 1);
    for (auto [output, local] : llvm::zip(node.output(), function.output())) {
      NodeProto result;
      result.set_op_type("Identity");
      result.add_input(call.valueOf(local));
      result.add_output(output);
      add(graph, counted(std::move(result)), depth);
    }
  }

  /// Calls that double at each level would otherwise fill the memory.
  static void count(const google::protobuf::MessageLite &copied, size_t &bytes) {
    bytes += copied.ByteSizeLong();
    require(bytes <= INT32_MAX, "its functions, once inlined, are past the limit of 2 GB");
  }

  NodeProto counted(NodeProto node) {
    count(node, nodeBytes);
    ++nodes;
    require(nodes <= kMaxNodes, "its functions, once inlined, are past the limit of ", kMaxNodes,
            " nodes");
    return node;
  }

  std::map<FunctionKey, const FunctionProto *> functions;
  size_t functionBytes = 0, nodeBytes = 0;
  int nodes = 0;
};

} // namespace

void inlineFunctions(onnx::ModelProto &model) {
  if (model.functions_size() > 0)
    Inliner(model).inlineInto(*model.mutable_graph());
}

} // namespace mlir::norm::importer
