#pragma once

#include "NormDialect/NormDialect.h"
#include "llvm/ADT/SetVector.h"

#include <variant>

namespace mlir::norm {

/// Collects the steps of a `norm.formula`, and numbers its inputs.
class FormulaBuilder {
public:
  struct Step {
    int index;
  };
  using Term = std::variant<float, Value, Step>;

  /// `mnemonic` is a row's of NormFunctions.def.
  Step add(StringRef mnemonic, ArrayRef<Term> operands);
  /// Whether it is within the op's limits.
  bool fits() const;
  FormulaOp create(OpBuilder &builder, Location location, Type result) const;

private:
  SetVector<Value> inputs;
  SmallVector<std::pair<StringRef, SmallVector<Term, 3>>, 0> steps;
};

} // namespace mlir::norm
