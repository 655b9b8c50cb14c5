// The formulas of the elementwise functions, where a lane is a value of the IR.
#pragma once

#include "Conversion/Linalg/Scalar.h"
#include "NormDialect/NormDialect.h"

namespace mlir::norm {

Scalar emitFunction(int32_t kind, const Scalar &x, const Scalar &alpha, const Scalar &beta);
Scalar emitBinary(int32_t kind, const Scalar &a, const Scalar &b);
/// It is given three operands, whatever it takes.
Scalar emitStep(const NormStep &step, ArrayRef<Scalar> operands);

/// A null activation does nothing.
Scalar activate(const Scalar &x, ActivationAttr activation);

/// Finds a row's formula among scalar ops, with the operands of each in any order that commutes.
class FunctionMatcher {
public:
  explicit FunctionMatcher(MLIRContext *context);

  struct Match {
    ActivationAttr function;
    Value operand;
  };
  using ConstantFinder = function_ref<std::optional<float>(Value)>;
  /// The longest formula of which `result` is the result.
  std::optional<Match> match(Value result, ConstantFinder constantOf) const;

private:
  /// Its arguments are x, alpha and beta.
  Block formulas;
  struct Formula {
    int32_t kind;
    Value result;
    size_t length;
  };
  SmallVector<Formula> rows;
};

} // namespace mlir::norm
