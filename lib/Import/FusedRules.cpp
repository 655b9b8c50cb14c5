// The nodes that ONNX Runtime's optimiser writes. They are taken apart, and fused again later.
#include "Import/Rules.h"

#include "Functions/Table.h"

namespace mlir::norm::importer {
namespace {

/// `parameters` are in the order of the activation's own attributes.
Value activate(Node &node, Value input, ArrayRef<float> parameters) {
  using enum ActivationKind;
  constexpr ActivationKind kKinds[] = {relu, tanh, sigmoid, leaky_relu, hard_sigmoid, clip};
  if (!node.hasAttribute("activation"))
    return input;
  const ActivationKind kind = kKinds[node.choice(
      "activation", {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip"})];
  const size_t count = countOf(normfunctions::parametersOf(int32_t(kind)));
  require(parameters.size() >= count, "its activation needs ", count, " parameters");
  return node.buildFunction(input, kind, count > 0 ? parameters[0] : 0,
                            count > 1 ? parameters[1] : 0);
}

Item buildFusedConv(Node &node) {
  Value result = findRule("Conv").build(node).tensor;
  if (node.has(3))
    result = node.buildBinary<AddOp>(result, node.tensor(3));
  const onnx::AttributeProto *given =
      node.attribute("activation_params", onnx::AttributeProto::FLOATS);
  return activate(node, result, given ? llvm::to_vector(given->floats()) : SmallVector<float>());
}

Item buildFusedGemm(Node &node) {
  const bool isLeaky = node.text("activation", "") == "LeakyRelu";
  require(node.text("activation", "") != "Clip", "its activation cannot be Clip");
  return activate(
      node, findRule("Gemm").build(node).tensor,
      {node.real("activation_alpha", isLeaky ? 0.01F : 0.2F), node.real("activation_beta", 0.5F)});
}

template <ActivationKind Kind> Item buildGelu(Node &node) {
  const Value input = node.tensor(0);
  return node.buildFunction(node.has(1) ? node.buildBinary<AddOp>(input, node.tensor(1)) : input,
                            Kind);
}

} // namespace

ArrayRef<Rule> fusedRules() {
  static constexpr Rule kRules[] = {
      {.type = "BiasGelu", .build = buildGelu<ActivationKind::gelu>, .domain = kOnnxRuntimeDomain},
      {.type = "FastGelu",
       .build = buildGelu<ActivationKind::gelu_tanh>,
       .domain = kOnnxRuntimeDomain},
      {.type = "FusedConv",
       .build = buildFusedConv,
       .limits = "As Conv",
       .domain = kOnnxRuntimeDomain},
      {.type = "FusedGemm",
       .build = buildFusedGemm,
       .limits = "With Relu, LeakyRelu, Tanh, Sigmoid or HardSigmoid",
       .domain = kOnnxRuntimeDomain},
      {.type = "Gelu", .build = buildGelu<ActivationKind::gelu>, .domain = kOnnxRuntimeDomain},
  };
  return kRules;
}

} // namespace mlir::norm::importer
