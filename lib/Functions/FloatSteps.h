// Steps.h on single floats, for both back ends and for constants.
#pragma once

#include "Functions/Function.h"

#include <cmath>

namespace normfunctions::steps {

NORM_HOST_DEVICE float choose(bool condition, float ifTrue, float ifFalse) {
  return condition ? ifTrue : ifFalse;
}
NORM_HOST_DEVICE bool equals(float a, float b) { return a == b; }
NORM_HOST_DEVICE float constantLike(float /*like*/, float number) { return number; }
NORM_HOST_DEVICE float minimum(float a, float b) { return b < a || b != b ? b : a; }
NORM_HOST_DEVICE float maximum(float a, float b) { return b > a || b != b ? b : a; }
NORM_HOST_DEVICE float exponential(float x) { return expf(x); }
NORM_HOST_DEVICE float hyperbolicTangent(float x) { return tanhf(x); }
NORM_HOST_DEVICE float computeFmod(float a, float b) { return fmodf(a, b); }

#define NORM_LIBRARY_STEP(constant, code, Name, mnemonic, inC, onnx)                               \
  NORM_HOST_DEVICE float compute##Name(float x) { return inC(x); }
#include "NormRuntime/NormFunctions.def"

#define NORM_FORMULA NORM_HOST_DEVICE
#include "Functions/Steps.h"

} // namespace normfunctions::steps
