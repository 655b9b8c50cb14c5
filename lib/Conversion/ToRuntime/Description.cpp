#include "Conversion/ToRuntime/Description.h"

#include "Analysis/ConcatSlices.h"
#include "NormDialect/NormDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/JSON.h"

namespace mlir::norm {
namespace {

namespace json = llvm::json;

/// Names come from users' files, and JSON must be UTF-8.
std::string asText(const std::string &name) {
  return json::isUTF8(name) ? name : json::fixUTF8(name);
}

json::Object describeTensor(Value tensor, const CostModel &costs) {
  RankedTensorType type = tensorType(tensor);
  json::Array shape;
  for (int64_t size : type.getShape())
    shape.push_back(ShapedType::isStatic(size) ? json::Value(size) : nullptr);
  return json::Object{{"layout", layoutName(type)},
                      {"dtype", elementName(type.getElementType())},
                      {"shape", std::move(shape)},
                      {"nominal_shape", json::Array(costs.nominalShape(tensor))}};
}

json::Array listFused(ComputeOp op) {
  auto fusing = dyn_cast<FusingOp>(*op);
  if (!fusing)
    return {};
  auto holdsCodes = [](Type type) { return isInt8(getElementTypeOrSelf(type)); };
  bool keepsCodes =
      (isa<ConversionOp>(*op) || fusing.passesCodesOn()) &&
      getElementTypeOrSelf(op->getOperand(0)) == getElementTypeOrSelf(op->getResult(0));
  json::Array names;
  if (!keepsCodes && !isa<FusedConvolutionOp>(*op) &&
      llvm::any_of(op->getOperandTypes(), holdsCodes))
    names.push_back("dequantize");
  for (StringRef name : fusing.getFused())
    names.push_back(name);
  if (!keepsCodes && llvm::any_of(op->getResultTypes(), holdsCodes))
    names.push_back("quantize");
  return names;
}

/// A fused convolution's first operand is its filter.
Value mainOperand(ComputeOp op) {
  for (OpOperand &operand : tensorOperands(op))
    if (op.getOperandRole(operand.getOperandNumber()) == OperandRole::Data)
      return operand.get();
  return op->getOperand(0);
}

/// Whether the op is given the values of int8 codes, because it has no int8 kernel.
bool readsDequantized(ComputeOp op) {
  Value input = mainOperand(op);
  auto conversion = isa<ConversionOp>(*op) ? nullptr : input.getDefiningOp<ConversionOp>();
  if (!conversion || !getElementTypeOrSelf(input).isFloat())
    return false;
  for (; conversion; conversion = conversion->getOperand(0).getDefiningOp<ConversionOp>())
    if (isInt8(getElementTypeOrSelf(conversion->getOperand(0))))
      return true;
  return false;
}

json::Object describeStep(ComputeOp op, const CostModel &costs) {
  json::Object step = describeTensor(op->getResult(0), costs);
  step["op"] = op->getName().stripDialect();
  step["node"] = asText(nodeName(op.getLoc()));
  json::Array fused = listFused(op);
  if (isPlannedAsSlice(op->getResult(0)))
    fused.push_back("into_concat");
  step["fused"] = std::move(fused);
  if (op->hasAttr("tf32"))
    step["tf32"] = true;
  if (auto reason = op->getAttrOfType<StringAttr>(NormDialect::kReasonAttribute))
    step["reason"] = asText(reason.str());
  if (readsDequantized(op))
    step["reason"] = "has no int8 kernel, so it computes in " +
                     elementName(getElementTypeOrSelf(mainOperand(op))).str();
  return step;
}

std::string portName(Attribute name, StringRef kind, unsigned index) {
  auto text = dyn_cast_or_null<StringAttr>(name);
  return text ? text.str() : kind.str() + std::to_string(index);
}

} // namespace

std::string inputName(func::FuncOp function, unsigned index) {
  return portName(function.getArgAttr(index, NormDialect::kNameAttribute), "input", index);
}

std::string outputName(func::FuncOp function, unsigned index) {
  return portName(function.getResultAttr(index, NormDialect::kNameAttribute), "output", index);
}

std::string describePlan(func::FuncOp function, Target target) {
  CostModel costs(target, function);
  auto describePorts = [&](ValueRange tensors, auto name) {
    json::Array ports;
    for (Value tensor : tensors) {
      json::Object port = describeTensor(tensor, costs);
      port["name"] = asText(name(function, ports.size()));
      ports.push_back(std::move(port));
    }
    return ports;
  };
  json::Array steps;
  for (ComputeOp op : function.getOps<ComputeOp>())
    if (!op.isView() && !(isa<ConcatOp>(*op) && isPlannedAsSlice(op->getOperand(0))))
      steps.push_back(describeStep(op, costs));

  json::Object plan{
      {"device", StringRef(target.deviceName())},
      {"exact_layouts", !function->hasAttr(NormDialect::kHeuristicAttribute)},
      {"inputs", describePorts(function.getArguments(), inputName)},
      {"outputs", describePorts(function.front().getTerminator()->getOperands(), outputName)},
      {"steps", std::move(steps)}};
  if (target.isCuda)
    plan["arch"] = target.archName();
  if (target.precision != Precision::Own)
    plan["precision"] = StringRef(nameOf(target.precision));
  std::string text;
  llvm::raw_string_ostream(text) << json::Value(std::move(plan));
  return text;
}

} // namespace mlir::norm
