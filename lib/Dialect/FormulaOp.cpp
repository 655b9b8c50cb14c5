#include "Dialect/OpSupport.h"

#include "Functions/Table.h"

namespace mlir::norm {
namespace {

/// Absent unless it is a function's name with as many operands as that takes.
std::optional<NormStep> readStep(Attribute attribute) {
  auto parts = dyn_cast<ArrayAttr>(attribute);
  auto name = parts && !parts.empty() ? dyn_cast<StringAttr>(parts[0]) : nullptr;
  const normfunctions::StepRow *row = name ? normfunctions::findStep(name.getValue()) : nullptr;
  if (!row || int(parts.size()) != 1 + row->operands)
    return std::nullopt;
  NormStep step{row->kind, row->isBinary, {NORM_NUMBER, NORM_NUMBER, NORM_NUMBER}};
  for (auto [index, part] : llvm::enumerate(llvm::drop_begin(parts))) {
    if (auto number = dyn_cast<FloatAttr>(part))
      step.numbers[index] = float(number.getValueAsDouble());
    else if (auto value = dyn_cast<IntegerAttr>(part))
      step.operands[index] = int32_t(value.getValue().getLimitedValue(INT32_MAX));
    else
      return std::nullopt;
  }
  return step;
}

} // namespace

SmallVector<NormStep> FormulaOp::readSteps() {
  return llvm::map_to_vector(getSteps(),
                             [](Attribute step) { return readStep(step).value_or(NormStep{}); });
}

LogicalResult FormulaOp::verify() {
  if (getInputs().empty() || getInputs().size() > NORM_MAX_FORMULA_INPUTS || getSteps().empty() ||
      getSteps().size() > NORM_MAX_STEPS) // C1
    return emitOpError() << "needs 1 to " << int{NORM_MAX_FORMULA_INPUTS} << " inputs and 1 to "
                         << int{NORM_MAX_STEPS} << " steps";
  for (auto [index, attribute] : llvm::enumerate(getSteps())) { // C2
    const std::optional<NormStep> step = readStep(attribute);
    if (const char *fault = step ? normfunctions::findFault(*step, int(getInputs().size() + index))
                                 : "a function's name must be followed by its operands")
      return emitOpError() << "in step " << index << ", " << fault;
  }
  return detail::verifyBroadcast(*this);
}

SmallVector<Size> FormulaOp::inferSizes(const SizeResolver &resolver) {
  return broadcastSizes(getInputs(), resolver);
}

OperandRole FormulaOp::getOperandRole(unsigned index) {
  return detail::getBroadcastRole(*this, index);
}

SmallVector<LayoutChoice> FormulaOp::getLayoutChoices(const CostModel &costs) {
  return costs.streamingChoices(*this, KernelClass::Elementwise);
}

/// It may compute indices, which need all of f32's digits.
RangeRole FormulaOp::getRangeRole() { return RangeRole::Grows; }
bool FormulaOp::canRunInPlace() { return true; }
bool FormulaOp::canWriteSlice() { return true; }

SmallVector<StringRef> FormulaOp::getFused() {
  return llvm::map_to_vector(readSteps(), [](const NormStep &step) {
    return StringRef(normfunctions::findStep(step)->mnemonic);
  });
}

RuntimeCall FormulaOp::getRuntimeCall() {
  NormFormulaDesc desc{.stepCount = uint32_t(getSteps().size())};
  llvm::copy(readSteps(), desc.steps);
  return {NORM_OP_FORMULA, desc};
}

} // namespace mlir::norm
