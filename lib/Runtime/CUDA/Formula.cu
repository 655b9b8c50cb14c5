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
__device__ __noinline__ float computeLongStep(int32_t kind, bool isBinary, float a, float b, float c) {
  if (isBinary)
    return lanes::computePow(a, b);
  float result = normfunctions::steps::computeStep(kind, a, b, c);
  normfunctions::withFunction(kind, [&](auto known) { result = lanes::compute(known, a, b, c); });
  return result;
}

template <int Size> struct alignas(4 * Size) Values {
  float at[Size];
};

template <int Size>
__device__ __forceinline__ Values<Size> computeStep(const NormStep &step, const Values<Size> *values) {
  Values<Size> operands[3];
#pragma unroll
  for (int index = 0; index < 3; ++index) {
#pragma unroll
    for (float &value : operands[index].at)
      value = step.numbers[index];
    if (step.operands[index] != NORM_NUMBER)
      operands[index] = values[step.operands[index] * kThreads];
  }
  Values<Size> result;
  auto each = [&](auto compute) {
#pragma unroll
    for (int index = 0; index < Size; ++index)
      result.at[index] = compute(operands[0].at[index], operands[1].at[index], operands[2].at[index]);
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
    each([&](float a, float b, float c) { return computeLongStep(step.kind, step.isBinary != 0, a, b, c); });
  return result;
}

template <int Size>
__device__ __forceinline__ void evaluate(const ElementwiseParameters &p, const NormFormulaDesc &formula, int64_t element) {
  extern __shared__ __align__(16) char kept[];
  auto *values = reinterpret_cast<Values<Size> *>(kept) + threadIdx.x;
  int next = 0;
  for (; next < p.problem.inputCount; ++next) {
    float loaded[1][Size];
    loadInput(p, next, {element}, loaded);
    Values<Size> vector;
#pragma unroll
    for (int index = 0; index < Size; ++index)
      vector.at[index] = loaded[0][index];
    values[next * kThreads] = vector;
  }
  Values<Size> last;
  for (uint32_t step = 0; step < formula.stepCount; ++step, ++next)
    values[next * kThreads] = last = computeStep(formula.steps[step], values);
  storeValues(p.problem.output, p.output, outputOffset(p, element), last.at, paddingAt(p, element));
}

/// The elements after the last whole vector have a block of their own.
__global__ __launch_bounds__(kThreads) void formulaKernel(const __grid_constant__ ElementwiseParameters p,
                                                          const __grid_constant__ NormFormulaDesc formula, int64_t vectors) {
  letNextKernelStart();
  const int64_t thread = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  const int64_t single = thread - roundUp(vectors, kThreads);
  awaitEarlierKernels();
  if (thread < vectors)
    evaluate<kVector>(p, formula, thread * kVector);
  else if (single >= 0 && vectors * kVector + single < p.elements)
    evaluate<1>(p, formula, vectors * kVector + single);
}

} // namespace

Kernel CudaBackend::formula(const FormulaProblem &problem) const {
  const ElementwiseParameters shared(problem.loops);
  const int64_t vectors = chooseVectorSize(problem.loops) > 1 ? shared.elements / kVector : 0;
  const LaunchShape shape{ceilDiv(vectors, kThreads) + ceilDiv(shared.elements - vectors * kVector, kThreads), kThreads,
                          (problem.loops.inputCount + problem.formula.stepCount) * kThreads * sizeof(Values<kVector>)};
  auto run = [=, steps = problem.formula](const KernelArguments &arguments) {
    launch(formulaKernel, shape.early(), arguments.stream, shared.with(arguments), steps, vectors);
  };
  return {join("formula_x", vectors > 0 ? kVector : 1), run};
}

} // namespace normrt::cuda
