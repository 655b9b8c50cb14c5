// The elementwise functions on the CPU, where a lane is one of Highway's vectors. A file includes
// this inside the namespace of each instruction set.

template <class D> struct Lane {
  using Vector = hn::Vec<D>;
  using Mask = hn::Mask<D>;

  Lane(Vector vector) : vector(vector) {}              // NOLINT(*-explicit-*)
  Lane(float number) : vector(hn::Set(D(), number)) {} // NOLINT(*-explicit-*)

  friend HWY_ATTR Lane operator+(Lane a, Lane b) { return a.vector + b.vector; }
  friend HWY_ATTR Lane operator-(Lane a, Lane b) { return a.vector - b.vector; }
  friend HWY_ATTR Lane operator*(Lane a, Lane b) { return a.vector * b.vector; }
  friend HWY_ATTR Lane operator/(Lane a, Lane b) { return a.vector / b.vector; }
  friend HWY_ATTR Mask operator<(Lane a, Lane b) { return a.vector < b.vector; }
  friend HWY_ATTR Mask operator<=(Lane a, Lane b) { return a.vector <= b.vector; }
  friend HWY_ATTR Mask operator>(Lane a, Lane b) { return b < a; }
  friend HWY_ATTR Mask operator>=(Lane a, Lane b) { return b <= a; }
  friend HWY_ATTR Lane choose(Mask condition, Lane ifTrue, Lane ifFalse) {
    return hn::IfThenElse(condition, ifTrue.vector, ifFalse.vector);
  }
  friend HWY_ATTR Lane minimum(Lane a, Lane b) { return choose(hn::Or(b < a, b.isNaN()), b, a); }
  friend HWY_ATTR Lane maximum(Lane a, Lane b) { return choose(hn::Or(b > a, b.isNaN()), b, a); }
  friend HWY_ATTR Lane dividedBy(Lane x, float number) { return x / number; }

  Mask isNaN() const { return hn::IsNaN(vector); }

  Vector vector;
};

/// For what Highway lacks, or computes over only a part of the range.
template <class D, class Scalar> HWY_INLINE Lane<D> oneByOne(Lane<D> a, Lane<D> b, Scalar scalar) {
  float left[hn::MaxLanes(D())], right[hn::MaxLanes(D())];
  hn::StoreU(a.vector, D(), left);
  hn::StoreU(b.vector, D(), right);
  std::transform(left, left + hn::Lanes(D()), right, left, scalar);
  return hn::LoadU(D(), left);
}

template <class D> HWY_INLINE Lane<D> exponential(Lane<D> x) {
  return oneByOne(x, x, [](float value, float) { return std::exp(value); });
}

template <class D> HWY_INLINE Lane<D> power(Lane<D> a, Lane<D> b) {
  return oneByOne(a, b, [](float base, float exponent) { return std::pow(base, exponent); });
}

template <class D> HWY_INLINE Lane<D> squareRoot(Lane<D> x) { return hn::Sqrt(x.vector); }

template <class D> HWY_INLINE Lane<D> hyperbolicTangent(Lane<D> x) {
  return choose(x.isNaN(), x, hn::Tanh(D(), x.vector));
}

/// exp(-size). Highway's is accurate only while its result is a normal number.
template <class D> HWY_INLINE Lane<D> decay(Lane<D> size) {
  const auto exponent = hn::Max(hn::Neg(size.vector), hn::Set(D(), -87.F));
  return choose(size > 87, 0, Lane<D>(hn::Exp(D(), exponent)));
}

template <class D> HWY_INLINE Lane<D> logistic(Lane<D> x) {
  const Lane<D> small = decay<D>(hn::Abs(x.vector));
  return choose(x.isNaN(), x, choose(x < 0, small, 1) / (1 + small));
}

template <class D> HWY_INLINE Lane<D> reciprocal(Lane<D> x) { return 1 / x; }

#define NORM_FORMULA HWY_INLINE
#include "Functions/Formulas.h"
