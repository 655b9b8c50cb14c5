// Functions/Steps.h, where a lane is a value of the IR.
#pragma once

#include "Conversion/Linalg/Scalar.h"
#include "NormRuntime/NormRuntime.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

namespace mlir::norm::lanes {

inline Scalar constantLike(const Scalar &like, float number) { return like.constant(number); }
inline Scalar minimum(const Scalar &a, const Scalar &b) { return min(a, b); }
inline Scalar maximum(const Scalar &a, const Scalar &b) { return max(a, b); }
inline Scalar exponential(const Scalar &x) { return x.apply<math::ExpOp>(); }
inline Scalar hyperbolicTangent(const Scalar &x) { return x.apply<math::TanhOp>(); }
inline Scalar computeFmod(const Scalar &a, const Scalar &b) {
  return a.apply<arith::RemFOp>(b.get());
}

#define NORM_LIBRARY_STEP(constant, code, Name, ...)                                               \
  inline Scalar compute##Name(const Scalar &x) { return x.apply<math::Name##Op>(); }
#include "NormRuntime/NormFunctions.def"

#define NORM_FORMULA
#include "Functions/Steps.h"

} // namespace mlir::norm::lanes
