// The functions of one operand: the rows of NormFunctions.def, and those that are made of rows.
#include "Import/Rules.h"

#include "Functions/FloatSteps.h"
#include "Functions/Table.h"
#include "Import/HostArithmetic.h"
#include "Import/Integers.h"

namespace mlir::norm::importer {
namespace {

template <class Op> Item buildUnary(Node &node) {
  Value input = node.tensor(0);
  return node.build<Op>(input, input);
}

/// By the rows that have the node's type.
Item buildFunction(Node &node) {
  SmallVector<const normfunctions::FunctionRow *> rows;
  SmallVector<StringRef> variants;
  for (const normfunctions::FunctionRow &row : normfunctions::kFunctions)
    if (node.type() == StringRef(row.onnx.type)) {
      rows.push_back(&row);
      variants.emplace_back(row.onnx.value);
    }
  const auto &row = *rows[rows.size() > 1 ? node.choice(rows[0]->onnx.attribute, variants) : 0];
  const float alpha = countOf(row.parameters) > 0 ? node.real("alpha", row.onnx.alpha) : 0;
  const float beta = countOf(row.parameters) > 1 ? node.real("beta", row.onnx.beta) : 0;
  return node.buildFunction(node.tensor(0), ActivationKind(row.kind), alpha, beta);
}

const normfunctions::StepRow &stepOf(const Node &node) {
  return *std::ranges::find(normfunctions::kSteps, std::string_view(node.type()),
                            &normfunctions::StepRow::onnx);
}

Item buildStep(Node &node) {
  const normfunctions::StepRow &row = stepOf(node);
  const Value input =
      row.kind == NORM_ABS || row.kind == NORM_SIGN ? node.numbers(0) : node.tensor(0);
  const Value result = node.step(row.mnemonic, {input}, tensorType(input).getElementType());
  const DataType type = node.input(0).type();
  return isReal(type) ? result : asInteger(node, result, type);
}

Item evaluateStep(Node &node) {
  const int32_t kind = stepOf(node).kind;
  const HostTensor &input = node.host(0);
  auto with = [&](Arithmetic how, const HostTensor &x, int number) {
    return evaluateArithmetic(node, how, x, hostNumber(node, input.type, number));
  };
  if (kind == NORM_FLOOR || kind == NORM_CEIL)
    return evaluateRounding(node, kind == NORM_FLOOR ? Rounding::Floor : Rounding::Ceil, input);
  if (!isReal(input.type) && (kind == NORM_SIGN || kind == NORM_ABS)) {
    const bool isSigned = !StringRef(nameOf(input.type)).starts_with("u");
    const HostTensor sign =
        with(Arithmetic::Max, with(Arithmetic::Min, input, 1), isSigned ? -1 : 0);
    return kind == NORM_SIGN ? sign : evaluateArithmetic(node, Arithmetic::Mul, input, sign);
  }
  if (!input.isConstant() || input.type != onnx::TensorProto::FLOAT)
    return buildStep(node);
  return node.fold(input.type, input.shape, [&](int64_t index) {
    return Scalar{.real =
                      normfunctions::steps::computeStep(kind, float(input[index].real), 0.F, 0.F)};
  });
}

/// It bounds counts that are computed from shapes.
Item evaluateRelu(Node &node) {
  const HostTensor &input = node.host(0);
  return evaluateArithmetic(node, Arithmetic::Max, input, hostNumber(node, input.type, 0));
}

/// `Compute` gives the result in f32.
template <Value (*Compute)(Node &, Value)> Item buildFromSteps(Node &node) {
  const Value input = node.tensor(0);
  return node.rounded(Compute(node, input), tensorType(input).getElementType());
}

Value elu(Node &node, Value x) { return node.step("elu", {x, node.real("alpha", 1)}); }

Value selu(Node &node, Value x) {
  return node.step("mul", {node.step("elu", {x, node.real("alpha", 1.6732632F)}),
                           node.real("gamma", 1.050701F)});
}

Value celu(Node &node, Value x) {
  const float alpha = node.real("alpha", 1);
  const Value decay = node.step("mul", {node.step("expm1", {node.step("div", {x, alpha})}), alpha});
  return node.step("select", {node.step("less", {x, 0.F}), decay, x});
}

Value thresholdedRelu(Node &node, Value x) {
  return node.step("select", {node.step("less", {node.real("alpha", 1), x}), x, 0.F});
}

Value shrink(Node &node, Value x) {
  const float limit = node.real("lambd", 0.5F), bias = node.real("bias", 0);
  const Value upper =
      node.step("select", {node.step("less", {limit, x}), node.step("sub", {x, bias}), 0.F});
  return node.step("select", {node.step("less", {x, -limit}), node.step("add", {x, bias}), upper});
}

Item buildSwish(Node &node) {
  const Value input = node.tensor(0);
  const float alpha = node.real("alpha", node.type() == "QuickGelu" ? 1.702F : 1);
  if (alpha == 1)
    return node.buildFunction(input, ActivationKind::silu);
  const Value scaled = node.buildBinary<MulOp>(input, node.scalar(alpha));
  return node.buildBinary<MulOp>(input, node.buildFunction(scaled, ActivationKind::sigmoid));
}

Item importSqrt(Node &node) {
  return node.isConstant(0) ? Item(evaluateSqrt(node)) : buildUnary<SqrtOp>(node);
}

} // namespace

ArrayRef<Rule> activationRules() {
  static constexpr Rule kRules[] = {
      {"Celu", buildFromSteps<celu>},
      {"Elu", buildFromSteps<elu>},
      {.type = "HARDSWISH_TRT", .build = buildUnary<HardswishOp>, .isPlugin = true},
      {.type = "QuickGelu", .build = buildSwish, .domain = kOnnxRuntimeDomain},
      {"Selu", buildFromSteps<selu>},
      {"Shrink", buildFromSteps<shrink>},
      {"Sqrt", importSqrt, importSqrt},
      {"Swish", buildSwish},
      {"ThresholdedRelu", buildFromSteps<thresholdedRelu>},
  };
  return kRules;
}

ArrayRef<Rule> functionRules() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> listed;
    for (const normfunctions::FunctionRow &row : normfunctions::kFunctions)
      if (const StringRef type = row.onnx.type;
          !type.empty() && (listed.empty() || listed.back().type != type))
        listed.push_back({type, buildFunction, row.kind == NORM_RELU ? evaluateRelu : nullptr});
    for (const normfunctions::StepRow &row : normfunctions::kSteps)
      if (!row.onnx.empty())
        listed.push_back({row.onnx, buildStep, evaluateStep});
    return listed;
  }();
  return rules;
}

} // namespace mlir::norm::importer
