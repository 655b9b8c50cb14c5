// How the elementwise kernels find their inputs and their output.
#pragma once

#include "CUDA/Divisor.h"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {

struct ElementwiseParameters {
  explicit ElementwiseParameters(const ElementwiseProblem &problem)
      : problem(problem), lanes(problem.geometry.lanes), plane(problem.geometry.plane),
        blocks(problem.geometry.blocks),
        elements(problem.geometry.slabs() * problem.geometry.slabSize()) {
    for (int loop = 0; loop < problem.rank; ++loop)
      sizes[loop] = Divisor(problem.sizes[loop]);
  }

  ElementwiseParameters with(const KernelArguments &arguments) const {
    ElementwiseParameters bound = *this;
    std::copy_n(arguments.inputs, problem.inputCount, bound.inputs);
    bound.output = arguments.outputs[0];
    return bound;
  }

  ElementwiseProblem problem;
  Divisor sizes[ElementwiseProblem::kMaxRank], lanes, plane, blocks;
  int64_t elements;
  const void *inputs[NORM_MAX_FORMULA_INPUTS]{};
  void *output = nullptr;
};

__device__ inline int64_t inputOffset(const ElementwiseParameters &p, int input, int64_t element) {
  int64_t offset = 0;
  for (int loop = p.problem.rank - 1; loop > 0; --loop)
    offset += p.sizes[loop].peel(element) * p.problem.strides[input][loop];
  return offset + element * p.problem.strides[input][0];
}

template <int Size, int Count>
__device__ __forceinline__ void loadInput(const ElementwiseParameters &p, int input,
                                          const int64_t (&elements)[Count],
                                          float (&values)[Count][Size]) {
  int64_t offsets[Count];
#pragma unroll
  for (int vector = 0; vector < Count; ++vector)
    offsets[vector] = inputOffset(p, input, elements[vector]);
  if (Size == 1 || p.problem.strides[input][p.problem.rank - 1] != 0)
    return loadValues(p.problem.inputs[input], p.inputs[input], offsets, values);
  float broadcast[Count][1];
  loadValues(p.problem.inputs[input], p.inputs[input], offsets, broadcast);
#pragma unroll
  for (int index = 0; index < Count * Size; ++index)
    values[index / Size][index % Size] = broadcast[index / Size][0];
}

__device__ inline int64_t channelAt(const ElementwiseParameters &p, int64_t element) {
  const int64_t lane = p.lanes.peel(element);
  return p.blocks.value == 1 ? lane
                             : p.blocks.remainder(p.plane.quotient(element)) * p.lanes.value + lane;
}

__device__ inline uint32_t paddingAt(const ElementwiseParameters &p, int64_t element) {
  const Geometry &geometry = p.problem.geometry;
  return geometry.isPadded() ? paddingFrom(channelAt(p, element), geometry.channels) : 0;
}

__device__ inline int64_t outputOffset(const ElementwiseParameters &p, int64_t element) {
  if (p.problem.outputPitch == 0)
    return element;
  int64_t pixel = element;
  const int64_t lane = p.lanes.peel(pixel);
  return pixel * p.problem.outputPitch + lane;
}

inline int chooseVectorSize(const ElementwiseProblem &problem) {
  int last = problem.rank - 1, size = vectorSize(problem.output.type);
  for (int input = 0; input < problem.inputCount; ++input) {
    int64_t stride = problem.strides[input][last];
    if (stride > 1)
      return 1;
    // A full f32 input sets the pace. A bias does not.
    if (stride == 1 && problem.rank == 1)
      size = std::min(size, vectorSize(problem.inputs[input].type));
  }
  auto fits = [&](int candidate) {
    return (problem.rank == 1 || problem.sizes[last] % candidate == 0) &&
           (!problem.geometry.isPadded() || problem.geometry.lanes % candidate == 0);
  };
  return fits(size) ? size : fits(4) ? 4 : 1;
}

} // namespace normrt::cuda
