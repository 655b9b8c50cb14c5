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

/// The tail is computed by itself, since 1 + erf cancels below zero. The terms are those of
/// Numerical Recipes' fit to erfc, whose relative error is 1.2e-7.
template <class D> HWY_INLINE Lane<D> normalCdf(Lane<D> x) {
  const Lane<D> t = 1 / (1 + Lane<D>(hn::Abs(x.vector)) * float(M_SQRT1_2 / 2));
  Lane<D> series = 0;
  for (float term : {0.17087277F, -0.82215223F, 1.48851587F, -1.13520398F, 0.27886807F,
                     -0.18628806F, 0.09678418F, 0.37409196F, 1.00002368F, -1.26551223F})
    series = series * t + term;
  const Lane<D> tail = t * 0.5F * decay(x * x * 0.5F - series);
  return choose(x < 0, tail, 1 - tail);
}

#define NORM_FORMULA HWY_INLINE
#include "Functions/Formulas.h"
