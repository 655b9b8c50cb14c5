// Formulas on single elements and indices, written as C++ expressions that emit arith ops.
#pragma once

#include "mlir/IR/Builders.h"

namespace mlir::norm {

/// A float, integer or index value, or a literal that takes the type of the value that it meets.
class Scalar {
public:
  Scalar(double literal) : literal(literal) {} // NOLINT(*-explicit-*)
  Scalar(Value value, ImplicitLocOpBuilder &builder) : value(value), builder(&builder) {}

  /// Null for a literal.
  Value get() const { return value; }
  /// A literal becomes a constant of `type`.
  Value materialize(Type type, ImplicitLocOpBuilder &at) const;
  /// Converts a value as C++ does.
  Scalar to(Type type) const;
  /// A constant of this value's type.
  Scalar constant(double number) const {
    return {Scalar(number).materialize(value.getType(), *builder), *builder};
  }
  /// An op such as math::ExpOp, with this as its first operand.
  template <class Op, class... Values> Scalar apply(Values... others) const {
    return {Op::create(*builder, value, others...), *builder};
  }

  friend Scalar operator+(const Scalar &a, const Scalar &b);
  friend Scalar operator-(const Scalar &a, const Scalar &b);
  friend Scalar operator*(const Scalar &a, const Scalar &b);
  friend Scalar operator/(const Scalar &a, const Scalar &b);
  /// Of integers.
  friend Scalar operator%(const Scalar &a, const Scalar &b);
  /// Comparisons with NaN are false.
  friend Scalar operator<(const Scalar &a, const Scalar &b);
  friend Scalar operator<=(const Scalar &a, const Scalar &b);
  friend Scalar operator>(const Scalar &a, const Scalar &b) { return b < a; }
  friend Scalar operator>=(const Scalar &a, const Scalar &b) { return b <= a; }
  friend Scalar equals(const Scalar &a, const Scalar &b);
  friend Scalar operator&(const Scalar &a, const Scalar &b);
  friend Scalar operator|(const Scalar &a, const Scalar &b);
  /// These keep a NaN.
  friend Scalar min(const Scalar &a, const Scalar &b);
  friend Scalar max(const Scalar &a, const Scalar &b);
  friend Scalar clamp(const Scalar &x, const Scalar &low, const Scalar &high) {
    return min(max(x, low), high);
  }
  friend Scalar choose(const Scalar &condition, const Scalar &ifTrue, const Scalar &ifFalse);

private:
  /// `emit(builder, a, b)`, where a literal has become a constant.
  static Scalar combine(const Scalar &a, const Scalar &b,
                        function_ref<Value(ImplicitLocOpBuilder &, Value, Value)> emit);

  double literal = 0;
  Value value;
  ImplicitLocOpBuilder *builder = nullptr;
};

} // namespace mlir::norm
