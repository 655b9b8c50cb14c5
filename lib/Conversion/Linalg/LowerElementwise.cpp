// Conversions, the functions of one and of two operands, and formulas.
#include "Conversion/Linalg/Lowering.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::norm {
namespace {

template <class Op> Value lowerConversion(Op op, Lowering &emit) {
  return emit.convert(emit.operand(op.getInput()), emit.resultElement);
}

template <class Op> Value lowerFunction(Op op, Lowering &emit) {
  return emit.mapResult({{emit.operand(op.getInput()), {}}}, [&](ArrayRef<Scalar> elements) {
    return activate(elements[0], op.asActivation());
  });
}

template <class Op, int Kind> Value lowerBinary(Op op, Lowering &emit) {
  int64_t rank = std::ssize(emit.resultSizes);
  return emit.mapResult(
      {emit.broadcast(op.getLhs(), 0, rank), emit.broadcast(op.getRhs(), 0, rank)},
      [&](ArrayRef<Scalar> pair) {
        return activate(emitBinary(Kind, pair[0], pair[1]), op.getActivationAttr());
      });
}

Value lowerFormula(FormulaOp op, Lowering &emit) {
  const auto inputs = llvm::map_to_vector<2>(op.getInputs(), [&](Value input) {
    return emit.broadcast(input, 0, std::ssize(emit.resultSizes));
  });
  return emit.mapResult(inputs, [&](ArrayRef<Scalar> elements) {
    SmallVector<Scalar> values(elements);
    for (const NormStep &step : op.readSteps())
      values.push_back(emitStep(step, llvm::map_to_vector(llvm::seq(3), [&](int index) {
                                  return step.operands[index] == NORM_NUMBER
                                             ? emit.number(step.numbers[index], emit.getF32Type())
                                             : values[step.operands[index]];
                                })));
    return values.back();
  });
}

/// `arith` takes only signless integers.
Value lowerCastIntegers(CastIntegersOp op, Lowering &emit) {
  const Tensor input = emit.operand(op.getInput());
  const bool isRead = emit.resultElement.isFloat();
  const auto integer = cast<IntegerType>(isRead ? input.element : emit.resultElement);
  const unsigned width = integer.getWidth();
  const bool isSigned = !integer.isUnsigned() && width > 1;
  const Type signless = emit.getIntegerType(width), f32 = emit.getF32Type();
  auto retyped = [&](Value value, Type type) {
    return value.getType() == type
               ? value
               : UnrealizedConversionCastOp::create(emit, type, value).getResult(0);
  };
  return emit.mapResult({{input, {}}}, [&](ArrayRef<Scalar> elements) {
    const Scalar &x = elements[0];
    if (isRead) {
      const Value bits = retyped(x.get(), signless);
      return isSigned ? emit.wrap(bits).to(f32)
                      : emit.wrap(arith::UIToFPOp::create(emit, f32, bits));
    }
    const double span = std::exp2(isSigned ? width - 1 : width), lowest = isSigned ? -span : 0;
    const Scalar within =
        choose(x.apply<math::AbsFOp>() < 0x1p24, clamp(x, lowest, span - 1), lowest);
    const Value bits = isSigned ? within.to(signless).get()
                                : arith::FPToUIOp::create(emit, signless, within.get());
    return emit.wrap(retyped(bits, integer));
  });
}

} // namespace

void attachElementwiseLowerings(MLIRContext &context) {
  attachLowerings<lowerConversion<CastOp>, lowerConversion<ConvertLayoutOp>,
                  lowerConversion<CopyOp>, lowerConversion<DequantizeOp>,
                  lowerConversion<QuantizeOp>, lowerCastIntegers, lowerFormula>(context);
#define NORM_FUNCTION(constant, code, Name, ...) attachLowerings<lowerFunction<Name##Op>>(context);
#define NORM_BINARY(constant, code, Name, ...)                                                     \
  attachLowerings<lowerBinary<Name##Op, constant>>(context);
#include "NormRuntime/NormFunctions.def"
}

} // namespace mlir::norm
