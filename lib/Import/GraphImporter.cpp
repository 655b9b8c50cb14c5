#include "Import/GraphImporter.h"

#include "Import/Inlining.h"
#include "Import/TensorReader.h"

namespace mlir::norm::importer {
namespace {

void requireKnownVersion(int64_t opset) {
  require(opset != 0, "the model names no opset for ONNX's own ops");
  require(opset <= kNewestOpset, "the model has opset ", opset, ", but normc knows this op up to ",
          kNewestOpset, "; export it with an older opset, or update normc");
}

/// Each takes ops of its own, which weigh far more than a constant element does.
void countDynamicElements(const Item &item, ModelScope &model) {
  constexpr int64_t kMaxDynamicElements = int64_t{1} << 18;
  if (item.host && !item.host->isConstant())
    model.dynamicElements += item.host->count();
  require(model.dynamicElements <= kMaxDynamicElements,
          "it takes the model past the limit of 2^18 values computed from dynamic sizes; fix "
          "the sizes with --shape");
}

} // namespace

void GraphImporter::consume(onnx::GraphProto &same) {
  for (onnx::TensorProto &initializer : *same.mutable_initializer())
    initializers[initializer.name()] = &initializer;
}

void GraphImporter::define(StringRef name, Item item) {
  require(items.try_emplace(name, std::move(item)).second, "it is listed twice");
}

Items GraphImporter::import(ArrayRef<ScheduledNode> schedule) {
  for (const ScheduledNode &node : schedule)
    for (const std::string &input : node.proto->input())
      ++readsLeft[input];
  for (const onnx::ValueInfoProto &output : graph.output())
    ++readsLeft[output.name()];
  for (const ScheduledNode &node : schedule) {
    addNode(node);
    // A constant op has a copy of its weight, so the original goes after its last use.
    for (const std::string &input : node.proto->input())
      if (--readsLeft[input] == 0)
        items.erase(input);
  }
  return llvm::map_to_vector<0>(graph.output(), [&](const onnx::ValueInfoProto &output) {
    try {
      return find(output.name());
    } catch (const Refusal &refusal) {
      refuse("output '", output.name(), "': ", refusal.what());
    }
  });
}

Item &GraphImporter::find(StringRef name) {
  if (!items.contains(name)) {
    require(initializers.contains(name), "'", name,
            "' is a further output of its node, which is not supported");
    items[name] = takeTensor(*initializers.at(name), model.path);
  }
  return items[name];
}

void GraphImporter::addNode(const ScheduledNode &scheduled) try {
  const onnx::NodeProto &proto = *scheduled.proto;
  model.builder.setLoc(NameLoc::get(model.builder.getStringAttr(nameOf(proto))));
  Node node(proto, model, llvm::map_to_vector(proto.input(), [&](const std::string &name) {
              return name.empty() ? nullptr : &find(name);
            }));
  for (const std::string &name : proto.output())
    node.neededOutputs.push_back(!name.empty() && readsLeft.lookup(name) > 0);
  if (scheduled.rule.isPlugin)
    node.ignore({"name", "plugin_version", "plugin_namespace"});
  else if (scheduled.rule.domain.empty())
    requireKnownVersion(model.opset);
  Item result = scheduled.rule.apply(node);
  node.requireAllRead();
  countDynamicElements(result, model);
  items[proto.output(0)] = std::move(result);
  for (auto [name, further] : llvm::zip(llvm::drop_begin(proto.output()), node.furtherOutputs)) {
    countDynamicElements(further, model);
    items[name] = std::move(further);
  }
} catch (const Refusal &refusal) {
  if (*refusal.what() == 0)
    throw;
  const std::string name = nameOf(*scheduled.proto).str();
  throw Refusal("node '" + name + "' (" + scheduled.proto->op_type() + "): " + refusal.what(),
                {{name, refusal.what()}});
}

Items importBody(const onnx::GraphProto &body, Items arguments, ModelScope &model) {
  require(body.input_size() == std::ssize(arguments), "its graph takes another number of inputs");
  model.unrolledNodes += 1 + body.node_size() + body.initializer_size();
  require(model.unrolledNodes <= kMaxNodes, "once unrolled, it is past the limit of ", kMaxNodes,
          " nodes");
  GraphImporter importer(body, model);
  llvm::StringSet<> onHost;
  for (auto [input, argument] : llvm::zip_equal(body.input(), arguments)) {
    if (argument.host)
      onHost.insert(input.name());
    importer.define(input.name(), std::move(argument));
  }
  for (const onnx::TensorProto &initializer : body.initializer())
    importer.define(initializer.name(), readTensor(initializer, model.path));
  return importer.import(scheduleNodes(body, onHost));
}

} // namespace mlir::norm::importer
