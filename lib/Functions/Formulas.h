// The one formula of each row of NormFunctions.def.
//
// A Lane is a float on a GPU, a vector on the CPU, or a value of the IR. Each of those includes
// this file inside a namespace of its own, since the CPU's code is compiled once for each
// instruction set. It first defines NORM_FORMULA as its functions' qualifiers, and these on lanes:
//
//   + - * /, comparisons, and choose(condition, ifTrue, ifFalse)
//   minimum and maximum, which keep a NaN, and dividedBy(x, number)
//   exponential, logistic, hyperbolicTangent, squareRoot and power
//   normalCdf, or else reciprocal and decay, which is exp(-x)
//
// Where both operands of a step are computed, name the first, so that the IR has a fixed order.

template <class Lane> NORM_FORMULA Lane computeRelu(Lane x) { return maximum(x, 0); }

template <class Lane> NORM_FORMULA Lane computeLeakyRelu(Lane x, Lane slope) {
  const auto isNegative = x < 0;
  return choose(isNegative, x * slope, x);
}

template <class Lane> NORM_FORMULA Lane computeHardswish(Lane x) {
  const Lane curved = dividedBy(x * (x + 3), 6), upper = choose(x >= 3, x, curved);
  return choose(x <= -3, 0, upper);
}

template <class Lane> NORM_FORMULA Lane computeSilu(Lane x) { return x * logistic(x); }
template <class Lane> NORM_FORMULA Lane computeSigmoid(Lane x) { return logistic(x); }
template <class Lane> NORM_FORMULA Lane computeTanh(Lane x) { return hyperbolicTangent(x); }
template <class Lane> NORM_FORMULA Lane computeExp(Lane x) { return exponential(x); }
template <class Lane> NORM_FORMULA Lane computeSqrt(Lane x) { return squareRoot(x); }

/// If the bounds are crossed, the result is `high`.
template <class Lane> NORM_FORMULA Lane computeClip(Lane x, Lane low, Lane high) {
  return minimum(maximum(x, low), high);
}

template <class Lane> NORM_FORMULA Lane computeHardSigmoid(Lane x, Lane alpha, Lane beta) {
  return computeClip<Lane>(x * alpha + beta, 0, 1);
}

/// For lanes without one of their own. The tail is computed by itself, since 1 + erf cancels below
/// zero. The terms are those of Numerical Recipes' fit to erfc, whose relative error is 1.2e-7.
template <class Lane> NORM_FORMULA Lane normalCdf(Lane x) {
  constexpr float kTerms[]{0.17087277F,  -0.82215223F, 1.48851587F, -1.13520398F, 0.27886807F,
                           -0.18628806F, 0.09678418F,  0.37409196F, 1.00002368F,  -1.26551223F};
  const Lane t = reciprocal(1 + choose(x < 0, 0 - x, x) * float(M_SQRT1_2 / 2));
  Lane series = 0;
  for (float term : kTerms)
    series = series * t + term;
  const Lane tail = t * 0.5F * decay(x * x * 0.5F - series);
  return choose(x < 0, tail, 1 - tail);
}

template <class Lane> NORM_FORMULA Lane computeGelu(Lane x) { return x * normalCdf(x); }

/// (1 + tanh(u)) / 2 is logistic(2u), which does not cancel below zero.
template <class Lane> NORM_FORMULA Lane computeGeluTanh(Lane x) {
  return x * logistic((x * x * x * 0.044715F + x) * 1.5957691216F);
}

template <class Lane> NORM_FORMULA Lane computeAdd(Lane a, Lane b) { return a + b; }
template <class Lane> NORM_FORMULA Lane computeSub(Lane a, Lane b) { return a - b; }
template <class Lane> NORM_FORMULA Lane computeMul(Lane a, Lane b) { return a * b; }
template <class Lane> NORM_FORMULA Lane computeDiv(Lane a, Lane b) { return a / b; }
template <class Lane> NORM_FORMULA Lane computePRelu(Lane a, Lane b) {
  return computeLeakyRelu(a, b);
}
template <class Lane> NORM_FORMULA Lane computeMin(Lane a, Lane b) { return minimum(a, b); }
template <class Lane> NORM_FORMULA Lane computeMax(Lane a, Lane b) { return maximum(a, b); }
template <class Lane> NORM_FORMULA Lane computePow(Lane a, Lane b) { return power(a, b); }

#define NORM_TAKES_None x
#define NORM_TAKES_Slope x, alpha
#define NORM_TAKES_Line x, alpha, beta
#define NORM_TAKES_Bounds x, alpha, beta
#define NORM_FUNCTION(constant, code, Name, mnemonic, takes, ...)                                  \
  template <class Lane>                                                                            \
  NORM_FORMULA Lane compute(std::integral_constant<int, constant>, Lane x,                         \
                            [[maybe_unused]] Lane alpha, [[maybe_unused]] Lane beta) {             \
    return compute##Name<Lane>(NORM_TAKES_##takes);                                                \
  }
#define NORM_BINARY(constant, code, Name, ...)                                                     \
  template <class Lane>                                                                            \
  NORM_FORMULA Lane combine(std::integral_constant<int, constant>, Lane a, Lane b) {               \
    return compute##Name<Lane>(a, b);                                                              \
  }
#include "NormRuntime/NormFunctions.def"
#undef NORM_FORMULA
