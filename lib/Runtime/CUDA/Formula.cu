// Interprets a formula's steps. Registers cannot be indexed, so a thread keeps the values of its
// vector in shared memory.
#include "CUDA/Activation.cuh"
#include "CUDA/CudaBackend.h"
#include "CUDA/Elementwise.cuh"
#include "Functions/FloatSteps.h"

namespace normrt::cuda {
namespace {

constexpr int kThreads = 128, kVector = 4;

/// One copy of the long functions' code serves every element.
__device__ __noinline__ float computeLongStep(int32_t kind, bool isBinary, float a, float b,
                                              float c) {
  if (isBinary)
    return lanes::computePow(a, b);
  float result = normfunctions::steps::computeStep(kind, a, b, c);
  normfunctions::withFunction(kind, [&](auto known) { result = lanes::compute(known, a, b, c); });
  return result;
}

struct alignas(4 * kVector) Values {
  float at[kVector];
};

__device__ __forceinline__ Values computeStep(const NormStep &step, const Values *values) {
  Values operands[3];
#pragma unroll
  for (int index = 0; index < 3; ++index) {
#pragma unroll
    for (float &value : operands[index].at)
      value = step.numbers[index];
    if (step.operands[index] != NORM_NUMBER)
      operands[index] = values[step.operands[index] * kThreads];
  }
  Values result;
  auto each = [&](auto compute) {
#pragma unroll
    for (int index = 0; index < kVector; ++index)
      result.at[index] =
          compute(operands[0].at[index], operands[1].at[index], operands[2].at[index]);
  };
  if (step.isBinary != 0 && step.kind != NORM_POW)
    normfunctions::withBinary(step.kind, [&](auto kind) {
      if constexpr (decltype(kind)::value != NORM_POW)
        each([&](float a, float b, float) { return lanes::combine(kind, a, b); });
    });
  else if (step.kind == NORM_SELECT)
    each([](float a, float b, float c) { return normfunctions::steps::computeSelect(a, b, c); });
  else if (step.kind == NORM_EQUAL)
    each([](float a, float b, float) { return normfunctions::steps::computeEqual(a, b); });
  else
    each([&](float a, float b, float c) {
      return computeLongStep(step.kind, step.isBinary != 0, a, b, c);
    });
  return result;
}

/// A thread's values are runs of `Size` elements, a block apart, from `first` on.
template <int Size>
__device__ __forceinline__ void evaluate(const ElementwiseParameters &p,
                                         const NormFormulaDesc &formula, int64_t first) {
  constexpr int kRuns = kVector / Size;
  extern __shared__ Values kept[];
  Values *values = kept + threadIdx.x;
  int64_t elements[kRuns];
#pragma unroll
  for (int run = 0; run < kRuns; ++run)
    elements[run] = first + run * kThreads < p.elements ? first + run * kThreads : first;
  float runs[kRuns][Size];
  Values last;
  int next = 0;
  for (; next < p.problem.inputCount; ++next) {
    loadInput(p, next, elements, runs);
#pragma unroll
    for (int index = 0; index < kVector; ++index)
      last.at[index] = runs[index / Size][index % Size];
    values[next * kThreads] = last;
  }
  for (uint32_t step = 0; step < formula.stepCount; ++step, ++next)
    values[next * kThreads] = last = computeStep(formula.steps[step], values);
#pragma unroll
  for (int index = 0; index < kVector; ++index)
    runs[index / Size][index % Size] = last.at[index];
#pragma unroll
  for (int run = 0; run < kRuns; ++run)
    if (run == 0 || elements[run] != first)
      storeValues(p.problem.output, p.output, outputOffset(p, elements[run]), runs[run],
                  paddingAt(p, elements[run]));
}

/// The elements after the last whole vector have blocks of their own.
__global__
__launch_bounds__(kThreads) void formulaKernel(const __grid_constant__ ElementwiseParameters p,
                                               const __grid_constant__ NormFormulaDesc formula,
                                               int64_t vectors) {
  letNextKernelStart();
  const int64_t vector = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  const int64_t block = blockIdx.x - ceilDiv(vectors, kThreads);
  const int64_t single = (vectors + block * kThreads) * kVector + threadIdx.x;
  awaitEarlierKernels();
  if (vector < vectors)
    evaluate<kVector>(p, formula, vector * kVector);
  else if (block >= 0 && single < p.elements)
    evaluate<1>(p, formula, single);
}

} // namespace

Kernel CudaBackend::formula(const FormulaProblem &problem) const {
  const ElementwiseParameters shared(problem.loops);
  const int64_t vectors = chooseVectorSize(problem.loops) > 1 ? shared.elements / kVector : 0;
  const LaunchShape shape{
      ceilDiv(vectors, kThreads) +
          ceilDiv(shared.elements - vectors * kVector, int64_t{kThreads} * kVector),
      kThreads, (problem.loops.inputCount + problem.formula.stepCount) * kThreads * sizeof(Values)};
  auto run = [=, steps = problem.formula](const KernelArguments &arguments) {
    launch(formulaKernel, shape.early(), arguments.stream, shared.with(arguments), steps, vectors);
  };
  return {join("formula_x", vectors > 0 ? kVector : 1), run};
}

} // namespace normrt::cuda
