// Reduce and softmax.
#include "CUDA/CudaBackend.h"
#include "CUDA/Teams.cuh"

namespace normrt::cuda {
namespace {

template <int Size>
__device__ __forceinline__ void findMaxima(const Teams &teams, const Teams::Share &share,
                                           const void *input, float (&maxima)[Size]) {
#pragma unroll
  for (float &maximum : maxima)
    maximum = -INFINITY;
  teams.forEachVector<Size>(share, input, [&](int64_t, const float (&values)[Size]) {
#pragma unroll
    for (int index = 0; index < Size; ++index)
      maxima[index] = maxKeepingNaN(maxima[index], values[index]);
  });
  teams.total(maxima, [](float a, float b) { return maxKeepingNaN(a, b); });
}

/// Of `term(value, index)`.
template <int Size, class Term>
__device__ __forceinline__ void findSums(const Teams &teams, const Teams::Share &share,
                                         const void *input, float (&sums)[Size], Term term) {
#pragma unroll
  for (float &sum : sums)
    sum = 0;
  teams.forEachVector<Size>(share, input, [&](int64_t, const float (&values)[Size]) {
#pragma unroll
    for (int index = 0; index < Size; ++index)
      sums[index] += term(values[index], index);
  });
  teams.total(sums, [](float a, float b) { return a + b; });
}

struct ReduceParameters {
  Teams teams;
  int32_t kind;
  NormType output;
  /// Of a sum.
  float divisor;
};

template <int Size>
__global__
__launch_bounds__(kBlockSize) void reduceKernel(const __grid_constant__ ReduceParameters p,
                                                const void *input, void *output) {
  letNextKernelStart();
  const Teams::Share share = p.teams.share();
  awaitEarlierKernels();
  float totals[Size];
  if (p.kind == NORM_REDUCE_MAX) {
    findMaxima(p.teams, share, input, totals);
  } else {
    const bool squares = p.kind == NORM_REDUCE_L2;
    findSums(p.teams, share, input, totals,
             [&](float value, int) { return squares ? value * value : value; });
#pragma unroll
    for (float &total : totals)
      total = squares ? sqrtf(total) : total / p.divisor;
  }
  if (share.result < 0)
    return;
  const float single[1]{totals[0]};
  if (p.teams.isAlongVectors)
    storeValues({p.output}, output, share.result, single);
  else
    storeValues({p.output}, output, share.result * Size, totals);
}

/// The second and third reading of a team's columns come from the caches.
template <int Size>
__global__ __launch_bounds__(kBlockSize) void softmaxKernel(const __grid_constant__ Teams teams,
                                                            NormType outputType, const void *input,
                                                            void *output) {
  letNextKernelStart();
  const Teams::Share share = teams.share();
  awaitEarlierKernels();
  float maxima[Size], factors[Size];
  findMaxima(teams, share, input, maxima);
  auto weigh = [&](float value, int index) { return expf(value - maxima[index]); };
  findSums(teams, share, input, factors, weigh);
#pragma unroll
  for (float &factor : factors)
    factor = 1 / factor;
  teams.forEachVector<Size>(share, input, [&](int64_t element, float (&values)[Size]) {
#pragma unroll
    for (int index = 0; index < Size; ++index)
      values[index] = weigh(values[index], index) * factors[index];
    storeValues({outputType}, output, element, values);
  });
}

void launchReduce(const ReduceParameters &p, const void *input, void *output, void *stream) {
  launch(p.teams.size == 1 ? reduceKernel<1> : reduceKernel<Teams::kVector>,
         LaunchShape{p.teams.blocks()}.early(), stream, p, input, output);
}

std::string kernelName(const char *op, const Teams &teams) {
  return join(op, teams.isAlongVectors ? "_rows_x" : "_x", teams.size);
}

} // namespace

Kernel CudaBackend::reduce(const ReduceProblem &problem) const {
  const Teams teams(problem, hardware.multiprocessors, true);
  const float divisor = problem.kind == NORM_REDUCE_MEAN ? float(problem.length) : 1;
  if (teams.parts.value == 1) {
    const ReduceParameters whole{teams, problem.kind, problem.output, divisor};
    return {kernelName("reduce", teams), [whole](const KernelArguments &arguments) {
              launchReduce(whole, arguments.inputs[0], arguments.outputs[0], arguments.stream);
            }};
  }

  const AxisProblem parts{NORM_F32, problem.output, problem.outer, teams.parts.value,
                          problem.inner};
  const ReduceParameters first{teams, problem.kind, NORM_F32, 1};
  const ReduceParameters second{Teams(parts, hardware.multiprocessors, false), problem.kind,
                                problem.output, divisor};
  auto run = [first, second](const KernelArguments &arguments) {
    launchReduce(first, arguments.inputs[0], arguments.scratch, arguments.stream);
    launchReduce(second, arguments.scratch, arguments.outputs[0], arguments.stream);
  };
  return {join(kernelName("reduce_parts", teams), '+', kernelName("reduce", second.teams)), run,
          sizeof(float) * parts.outer * parts.length * parts.inner};
}

Kernel CudaBackend::softmax(const AxisProblem &problem) const {
  const Teams teams(problem, hardware.multiprocessors, false);
  auto run = [teams, type = problem.output](const KernelArguments &arguments) {
    launch(teams.size == 1 ? softmaxKernel<1> : softmaxKernel<Teams::kVector>,
           LaunchShape{teams.blocks()}.early(), arguments.stream, teams, type, arguments.inputs[0],
           arguments.outputs[0]);
  };
  return {kernelName("softmax", teams), run};
}

} // namespace normrt::cuda
