// The steps that the instance norm kernels share.
#pragma once

#include "CUDA/Activation.cuh"
#include "CUDA/InstanceNorm/Kernels.h"
#include "CUDA/Vectors.cuh"
#include "CUDA/WarpSum.cuh"

namespace normrt::cuda {

struct NormPointers {
  NormPointers(const InstanceNormProblem &problem, const KernelArguments &arguments,
               NormPart part = NormPart::Whole)
      : input(arguments.inputs[0]), output(arguments.outputs[0]), scratch(arguments.scratch) {
    if (part != NormPart::Apply)
      scale = arguments.inputs[1], bias = arguments.inputs[2];
    if (part != NormPart::Statistics && problem.hasResidual)
      residual = arguments.inputs[part == NormPart::Apply ? 2 : 3];
  }

  const void *input, *scale = nullptr, *bias = nullptr, *residual = nullptr;
  void *output, *scratch;
};

/// A sum of distances from the pivot, and of their squares.
using Moments = float2;

__device__ __forceinline__ void operator+=(Moments &total, Moments part) {
  total.x += part.x;
  total.y += part.y;
}

__device__ __forceinline__ void accumulate(Moments &total, float distance) {
  total.x += distance;
  total.y = fmaf(distance, distance, total.y);
}

/// `share` is one over the size of the group.
__device__ __forceinline__ ChannelAffine channelAffine(const InstanceNormProblem &problem,
                                                       float share, float pivot, Moments total,
                                                       float scale, float bias) {
  return normAffine(pivot, total.x * share, total.y * share, problem.input.scale, problem.epsilon,
                    scale, bias);
}

/// An element of the scale or the bias. Nothing waits for it until its value is asked for.
class Parameter {
public:
  Parameter() = default;
  __device__ Parameter(NormType type, const void *tensor, int64_t channel) {
    if (type == NORM_F32)
      bits = static_cast<const uint32_t *>(tensor)[channel];
    else
      bits = static_cast<const uint16_t *>(tensor)[channel];
  }
  __device__ float value(NormType type) const {
    return type == NORM_F16 ? Pack<NORM_F16, 1>{{bits}}.number(0)
                            : __uint_as_float(type == NORM_BF16 ? bits << 16 : bits);
  }

private:
  uint32_t bits = 0;
};

/// Everything after the norm itself, for any activations and any output type.
template <int Size>
__device__ __forceinline__ void
finishAndStore(const InstanceNormProblem &problem, const NormPointers &pointers, int64_t element,
               int64_t outputElement, float (&values)[Size], uint32_t padding) {
  activate(problem.activation, values);
  if (problem.hasResidual) {
    float residual[Size];
    loadValues(problem.output, pointers.residual, element, residual);
#pragma unroll
    for (int index = 0; index < Size; ++index)
      values[index] += residual[index];
    activate(problem.finalActivation, values);
  }
  storeValues(problem.output, pointers.output, outputElement, values, padding);
}

} // namespace normrt::cuda
