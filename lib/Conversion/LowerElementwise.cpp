// Conversions, activations, functions and binary ops.
#include "Conversion/Lowering.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::norm {
namespace {

Scalar sigmoid(const Scalar &x) { return 1 / (1 + (0 - x).apply<math::ExpOp>()); }

Scalar leaky(const Scalar &x, const Scalar &slope) {
  Scalar isNegative = x < 0;
  return choose(isNegative, x * slope, x);
}

Scalar hardswish(const Scalar &x) {
  Scalar curved = x * (x + 3) / 6;
  Scalar upper = choose(x >= 3, x, curved);
  return choose(x <= -3, 0, upper);
}

Value lowerUnary(Operation *op, Lowering &emit, function_ref<Scalar(const Scalar &)> formula) {
  return emit.mapResult({{emit.operand(op->getOperand(0)), {}}},
                        [&](ArrayRef<Scalar> elements) { return formula(elements[0]); });
}

Value lowerBinary(Operation *op, ActivationAttr activation, Lowering &emit,
                  function_ref<Scalar(const Scalar &, const Scalar &)> formula) {
  int64_t rank = std::ssize(emit.resultSizes);
  return emit.mapResult(
      {emit.broadcast(op->getOperand(0), 0, rank), emit.broadcast(op->getOperand(1), 0, rank)},
      [&](ArrayRef<Scalar> pair) { return activate(formula(pair[0], pair[1]), activation); });
}

} // namespace

Scalar activate(const Scalar &x, ActivationAttr activation) {
  switch (activation ? activation.getKind() : ActivationKind::identity) {
  case ActivationKind::identity:
    return x;
  case ActivationKind::relu:
    return max(x, 0);
  case ActivationKind::leaky_relu:
    return leaky(x, activation.getAlpha());
  case ActivationKind::hardswish:
    return hardswish(x);
  case ActivationKind::silu:
    return x * sigmoid(x);
  case ActivationKind::sigmoid:
    return sigmoid(x);
  case ActivationKind::tanh:
    return x.apply<math::TanhOp>();
  }
  llvm_unreachable("every activation has a case");
}

FailureOr<Value> lowerElementwise(Operation *op, Lowering &emit) {
  using Real = const Scalar &;
  auto unary = [&](function_ref<Scalar(Real)> formula) { return lowerUnary(op, emit, formula); };
  auto binary = [&](auto typed, function_ref<Scalar(Real, Real)> formula) {
    return lowerBinary(op, typed.getActivationAttr(), emit, formula);
  };
  return TypeSwitch<Operation *, FailureOr<Value>>(op)
      .Case([&](ConversionOp) {
        return emit.convert(emit.operand(op->getOperand(0)), emit.resultElement);
      })
      .Case([&](ActivationOp typed) {
        return unary([&](Real x) { return activate(x, typed.asActivation()); });
      })
      .Case([&](ExpOp) { return unary([](Real x) { return x.apply<math::ExpOp>(); }); })
      .Case([&](SqrtOp) { return unary([](Real x) { return x.apply<math::SqrtOp>(); }); })
      .Case([&](ClipOp typed) {
        return unary([&](Real x) {
          return clamp(x, typed.getLow().convertToFloat(), typed.getHigh().convertToFloat());
        });
      })
      .Case([&](HardSigmoidOp typed) {
        return unary([&](Real x) {
          return clamp(x * typed.getAlpha().convertToFloat() + typed.getBeta().convertToFloat(), 0,
                       1);
        });
      })
      .Case([&](AddOp typed) { return binary(typed, [](Real a, Real b) { return a + b; }); })
      .Case([&](SubOp typed) { return binary(typed, [](Real a, Real b) { return a - b; }); })
      .Case([&](MulOp typed) { return binary(typed, [](Real a, Real b) { return a * b; }); })
      .Case([&](DivOp typed) { return binary(typed, [](Real a, Real b) { return a / b; }); })
      .Case([&](MinOp typed) { return binary(typed, [](Real a, Real b) { return min(a, b); }); })
      .Case([&](MaxOp typed) { return binary(typed, [](Real a, Real b) { return max(a, b); }); })
      .Case([&](PReluOp typed) { return binary(typed, leaky); })
      .Case([&](PowOp typed) {
        return binary(typed, [&](Real a, Real b) {
          return emit.wrap(math::PowFOp::create(emit, a.get(), b.get()));
        });
      })
      .Default([](Operation *) { return FailureOr<Value>(); });
}

} // namespace mlir::norm
