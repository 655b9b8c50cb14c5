#include "Conversion/Linalg/Functions.h"

#include "Conversion/Linalg/Steps.h"
#include "Functions/Table.h"
#include "mlir/IR/Matchers.h"

namespace mlir::norm {
namespace lanes {
namespace {

Scalar dividedBy(const Scalar &x, float number) { return x / number; }
Scalar logistic(const Scalar &x) { return 1 / (1 + exponential(0 - x)); }
Scalar normalCdf(const Scalar &x) {
  return ((x * float(M_SQRT1_2)).apply<math::ErfOp>() + 1) * 0.5;
}
Scalar squareRoot(const Scalar &x) { return x.apply<math::SqrtOp>(); }
Scalar power(const Scalar &a, const Scalar &b) { return a.apply<math::PowFOp>(b.get()); }

#define NORM_FORMULA
#include "Functions/Formulas.h"

} // namespace
} // namespace lanes

namespace {

/// What a formula's arguments stand for so far.
struct Bindings {
  Value x;
  std::array<std::optional<float>, 2> parameters;
};

/// Leaves the bindings as they were if it fails.
bool matches(Value formula, Value actual, FunctionMatcher::ConstantFinder constantOf,
             Bindings &bindings) {
  if (auto argument = dyn_cast<BlockArgument>(formula)) {
    if (argument.getArgNumber() == 0)
      return (bindings.x = bindings.x ? bindings.x : actual) == actual;
    std::optional<float> &bound = bindings.parameters[argument.getArgNumber() - 1];
    const std::optional<float> given = constantOf(actual);
    return given && (bound = bound ? bound : given) == given;
  }
  if (FloatAttr literal; matchPattern(formula, m_Constant(&literal)))
    return constantOf(actual) == literal.getValue().convertToFloat();

  Operation *wanted = formula.getDefiningOp(), *found = actual.getDefiningOp();
  if (!found || found->getName() != wanted->getName() ||
      found->getAttr("predicate") != wanted->getAttr("predicate"))
    return false;
  auto matchesAll = [&](auto operands) {
    Bindings trial = bindings;
    for (auto [part, operand] : llvm::zip_equal(wanted->getOperands(), operands))
      if (!matches(part, operand, constantOf, trial))
        return false;
    bindings = trial;
    return true;
  };
  return matchesAll(found->getOperands()) || (found->hasTrait<OpTrait::IsCommutative>() &&
                                              matchesAll(llvm::reverse(found->getOperands())));
}

} // namespace

Scalar emitFunction(int32_t kind, const Scalar &x, const Scalar &alpha, const Scalar &beta) {
  Scalar result = x;
  normfunctions::withFunction(kind,
                              [&](auto known) { result = lanes::compute(known, x, alpha, beta); });
  return result;
}

Scalar emitBinary(int32_t kind, const Scalar &a, const Scalar &b) {
  Scalar result = a;
  normfunctions::withBinary(kind, [&](auto known) { result = lanes::combine(known, a, b); });
  return result;
}

Scalar emitStep(const NormStep &step, ArrayRef<Scalar> operands) {
  if (step.isBinary != 0)
    return emitBinary(step.kind, operands[0], operands[1]);
  return normfunctions::isActivation(step)
             ? emitFunction(step.kind, operands[0], operands[1], operands[2])
             : lanes::computeStep(step.kind, operands[0], operands[1], operands[2]);
}

Scalar activate(const Scalar &x, ActivationAttr activation) {
  return activation ? emitFunction(int32_t(activation.getKind()), x, activation.getAlpha(),
                                   activation.getBeta())
                    : x;
}

FunctionMatcher::FunctionMatcher(MLIRContext *context) {
  ImplicitLocOpBuilder builder(UnknownLoc::get(context), context);
  builder.setInsertionPointToEnd(&formulas);
  auto argument = [&] {
    return Scalar(formulas.addArgument(builder.getF32Type(), builder.getLoc()), builder);
  };
  const Scalar x = argument(), alpha = argument(), beta = argument();
  for (const normfunctions::FunctionRow &row : normfunctions::kFunctions) {
    const size_t before = formulas.getOperations().size();
    const Value result = emitFunction(row.kind, x, alpha, beta).get();
    rows.push_back({row.kind, result, formulas.getOperations().size() - before});
  }
  llvm::stable_sort(rows, [](const Formula &a, const Formula &b) { return a.length > b.length; });
}

std::optional<FunctionMatcher::Match> FunctionMatcher::match(Value result,
                                                             ConstantFinder constantOf) const {
  for (const Formula &row : rows) {
    Bindings bindings;
    if (!matches(row.result, result, constantOf, bindings))
      continue;
    const float alpha = bindings.parameters[0].value_or(0),
                beta = bindings.parameters[1].value_or(0);
    if (!normfunctions::findFault({row.kind, alpha, beta}))
      return Match{ActivationAttr::get(result.getContext(), ActivationKind(row.kind), alpha, beta),
                   bindings.x};
  }
  return std::nullopt;
}

} // namespace mlir::norm
