#include "Dialect/FormulaBuilder.h"

namespace mlir::norm {

FormulaBuilder::Step FormulaBuilder::add(StringRef mnemonic, ArrayRef<Term> operands) {
  for (const Term &operand : operands)
    if (const auto *tensor = std::get_if<Value>(&operand))
      inputs.insert(*tensor);
  steps.emplace_back(mnemonic, operands);
  return {int(steps.size()) - 1};
}

bool FormulaBuilder::fits() const {
  return !inputs.empty() && inputs.size() <= NORM_MAX_FORMULA_INPUTS &&
         steps.size() <= NORM_MAX_STEPS;
}

FormulaOp FormulaBuilder::create(OpBuilder &builder, Location location, Type result) const {
  auto attributeOf = [&](const Term &term) -> Attribute {
    if (const auto *number = std::get_if<float>(&term))
      return builder.getF32FloatAttr(*number);
    const auto *tensor = std::get_if<Value>(&term);
    return builder.getI64IntegerAttr(tensor ? llvm::find(inputs, *tensor) - inputs.begin()
                                            : std::ssize(inputs) + std::get<Step>(term).index);
  };
  SmallVector<Attribute> written;
  for (const auto &[mnemonic, operands] : steps) {
    SmallVector<Attribute> parts{builder.getStringAttr(mnemonic)};
    llvm::append_range(parts, llvm::map_range(operands, attributeOf));
    written.push_back(builder.getArrayAttr(parts));
  }
  return FormulaOp::create(builder, location, result, inputs.getArrayRef(),
                           builder.getArrayAttr(written));
}

} // namespace mlir::norm
