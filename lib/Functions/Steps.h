// The formulas of NormFunctions.def's steps, and where a grid's coordinate samples.
//
// As with Formulas.h, a Lane is a float or a value of the IR, and each includes this file inside a
// namespace of its own. It first defines NORM_FORMULA, and these on lanes: the functions of the
// library's steps, choose, equals, minimum, maximum, exponential, hyperbolicTangent and
// computeFmod.

/// 1 or 0.
template <class Lane, class Condition> NORM_FORMULA Lane truthOf(Condition holds, Lane like) {
  return choose(holds, constantLike(like, 1), 0);
}

template <class Lane> NORM_FORMULA Lane computeEqual(Lane a, Lane b) {
  return truthOf(equals(a, b), a);
}
template <class Lane> NORM_FORMULA Lane computeLess(Lane a, Lane b) { return truthOf(a < b, a); }
template <class Lane> NORM_FORMULA Lane computeLessOrEqual(Lane a, Lane b) {
  return truthOf(a <= b, a);
}

/// A condition that is NaN is the result.
template <class Lane> NORM_FORMULA Lane computeSelect(Lane condition, Lane a, Lane b) {
  const Lane chosen = choose(equals(condition, 0), b, a);
  return choose(equals(condition, condition), chosen, condition);
}

template <class Lane> NORM_FORMULA Lane computeSign(Lane x) {
  const Lane upper = choose(x > 0, 1, x);
  return choose(x < 0, -1, upper);
}

template <class Lane> NORM_FORMULA Lane computeSoftplus(Lane x) {
  const Lane curve = computeLog1p(exponential(0 - computeAbsF(x)));
  return maximum(x, 0) + curve;
}

template <class Lane> NORM_FORMULA Lane computeSoftsign(Lane x) { return x / (1 + computeAbsF(x)); }

template <class Lane> NORM_FORMULA Lane computeMish(Lane x) {
  return x * hyperbolicTangent(computeSoftplus(x));
}

template <class Lane> NORM_FORMULA Lane computeElu(Lane x, Lane alpha) {
  const Lane decay = computeExpM1(x) * alpha;
  return choose(x < 0, decay, x);
}

/// With the divisor's sign.
template <class Lane> NORM_FORMULA Lane computeMod(Lane a, Lane b) {
  const Lane rest = computeFmod(a, b), wrapped = rest + b;
  return choose(computeSign(rest) * b < 0, wrapped, rest);
}

/// NaN from where f32 no longer has every integer.
template <class Lane> NORM_FORMULA Lane computeWhole(Lane x) {
  return choose(computeAbsF(x) < 0x1p24F, x, NAN);
}

#define NORM_TAKES_1 a
#define NORM_TAKES_2 a, b
#define NORM_TAKES_3 a, b, c
template <class Lane> NORM_FORMULA Lane computeStep(int32_t kind, Lane a, Lane b, Lane c) {
  switch (kind) {
#define NORM_STEP(constant, code, Name, mnemonic, operands, onnx)                                  \
  case constant:                                                                                   \
    return compute##Name(NORM_TAKES_##operands);
#include "NormRuntime/NormFunctions.def"
  default:
    return a;
  }
}

/// Where the coordinates of NormGridSampleDesc read along one axis.
template <class Lane> struct GridAxis {
  /// A position outside the axis stands for a zero.
  struct Tap {
    Lane position, weight;
  };

  /// The weight is NaN if the coordinate is.
  NORM_FORMULA Tap tap(Lane coordinate, int index) const {
    const Lane unit = coordinate + 1;
    Lane x = desc.alignsCorners ? unit / 2 * (size - 1) : (unit * size - 1) / 2;
    if (desc.padMode != NORM_PAD_REFLECT)
      x = minimum(maximum(x, -4), size + 4);
    if (desc.taps == 1)
      return {computeRoundEven(padded(x)), x * 0 + 1};
    const Lane position = computeFloor(x) + float(desc.taps == 2 ? index : index - 1);
    const Lane distance = computeAbsF(x - position);
    return {padded(position), desc.taps == 2 ? 1 - distance : cubic(distance)};
  }

  NORM_FORMULA Lane padded(Lane x) const {
    if (desc.padMode == NORM_PAD_CONSTANT)
      return x;
    if (desc.padMode == NORM_PAD_REFLECT) {
      const float low = desc.alignsCorners ? 0 : -0.5F;
      const Lane span = desc.alignsCorners ? maximum(size - 1, 1) : size;
      const Lane phase = computeFmod(computeAbsF(x - low), span * 2);
      x = minimum(phase, span * 2 - phase) + low;
    }
    return minimum(maximum(x, 0), size - 1);
  }

  /// Keys' kernel with a = -0.75.
  NORM_FORMULA static Lane cubic(Lane d) {
    const Lane inner = (d * 1.25F - 2.25F) * d * d + 1,
               outer = ((d * -0.75F + 3.75F) * d - 6) * d + 3;
    return choose(d <= 1, inner, outer);
  }

  NormGridSampleDesc desc;
  Lane size;
};

/// Where a box of NormRoiAlignDesc samples along one axis.
template <class Lane> struct BoxAxis {
  static constexpr float kMostSamples = 1024;

  NORM_FORMULA BoxAxis(const NormRoiAlignDesc &desc, Lane low, Lane high, float bins, Lane size)
      : size(size), start(low * desc.spatialScale - (desc.isHalfPixel ? 0.5F : 0.F)),
        binLength(maximum(high * desc.spatialScale - (desc.isHalfPixel ? 0.5F : 0.F) - start,
                          desc.isHalfPixel ? -INFINITY : 1.F) /
                  bins),
        samples(desc.samples > 0 ? binLength * 0 + float(desc.samples)
                                 : maximum(computeCeil(binLength), binLength * 0)) {}

  /// Both weights are zero outside the map.
  struct Pair {
    Lane low, high, lowWeight, highWeight;
  };

  NORM_FORMULA Pair around(Lane bin, Lane sample) const {
    const Lane corner = start + bin * binLength, x = corner + (sample + 0.5F) * binLength / samples;
    const Lane isAbove = truthOf(x >= -1, x), isInside = isAbove * truthOf(x <= size, x);
    const Lane within = minimum(maximum(x, 0), size - 1), low = computeFloor(within);
    const Lane fraction = within - low;
    return {low, minimum(low + 1, size - 1), (1 - fraction) * isInside, fraction * isInside};
  }

  /// `samples` is NaN if the box is not finite.
  Lane size, start, binLength, samples;
};

#undef NORM_FORMULA
