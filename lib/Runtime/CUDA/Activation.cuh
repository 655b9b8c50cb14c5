// The elementwise functions on a GPU, where a lane is a float.
#pragma once

#include "CUDA/Launch.cuh"
#include "Core/Formulas.h"

namespace normrt::cuda {
namespace lanes {

#define NORM_FORMULA __device__ __forceinline__

NORM_FORMULA float choose(bool condition, float ifTrue, float ifFalse) {
  return condition ? ifTrue : ifFalse;
}
NORM_FORMULA float minimum(float a, float b) { return minKeepingNaN(a, b); }
NORM_FORMULA float maximum(float a, float b) { return maxKeepingNaN(a, b); }
NORM_FORMULA float dividedBy(float x, float number) { return x * (1 / number); }
NORM_FORMULA float exponential(float x) { return expf(x); }
NORM_FORMULA float hyperbolicTangent(float x) { return tanhf(x); }
NORM_FORMULA float reciprocal(float x) { return __fdividef(1, x); }
NORM_FORMULA float decay(float x) { return __expf(-x); }
NORM_FORMULA float squareRoot(float x) { return sqrtf(x); }
NORM_FORMULA float power(float a, float b) { return powf(a, b); }

/// Four instructions, and within a few ulps.
NORM_FORMULA float logistic(float x) {
  asm("mul.f32 %0, %0, -1.4426950408889634; ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 1.0;"
      "rcp.approx.ftz.f32 %0, %0;"
      : "+f"(x));
  return x;
}

#include "Functions/Formulas.h"

} // namespace lanes

template <int Size>
__device__ __forceinline__ void activate(Activation activation, float (&values)[Size]) {
  normfunctions::withFunction(activation.kind, [&](auto kind) {
#pragma unroll
    for (float &value : values)
      value = lanes::compute(kind, value, activation.alpha, activation.beta);
  });
}

/// For the identity, relu or a leaky relu, by their slope below zero, in far less code.
template <int Size>
__device__ __forceinline__ void activateLeaky(float slope, float (&values)[Size]) {
  if (slope == 0) {
#pragma unroll
    for (float &value : values)
      value = value < 0 ? 0 : value;
  } else if (slope != 1) {
#pragma unroll
    for (float &value : values)
      value = lanes::computeLeakyRelu(value, slope);
  }
}

} // namespace normrt::cuda
