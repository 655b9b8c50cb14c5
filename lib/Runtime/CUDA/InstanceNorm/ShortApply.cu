// The second half of a norm for the commonest case, in little code and with no bookkeeping. On a
// small tensor the kernel that takes every case spends most of its time on those two.
#include "CUDA/InstanceNorm/Parts.cuh"

namespace normrt::cuda {
namespace {

constexpr int kPixelsPerThread = 2;

struct ShortParameters {
  NormPointers pointers;
  const void *affines;
  SmallDivisor vectorsPerPixel, groupsPerSample;
  int batch, plane, channels, outputPitch;
  float slope, finalSlope;
};

template <NormType Type>
__global__
__launch_bounds__(kBlockSize) void shortApplyKernel(const __grid_constant__ ShortParameters p) {
  constexpr int kSize = vectorSize(Type);
  using Vector = Pack<Type, kSize>;
  letNextKernelStart();
  int sample = blockIdx.x * kBlockSize + threadIdx.x;
  const int channel = p.vectorsPerPixel.peel(sample) * kSize;
  const int first = p.groupsPerSample.peel(sample) * kPixelsPerThread;
  awaitEarlierKernels();
  if (sample >= p.batch)
    return;
  Vector inputs[kPixelsPerThread], residuals[kPixelsPerThread]{};
#pragma unroll
  for (int pixel = 0; pixel < kPixelsPerThread; ++pixel) {
    const int element = (sample * p.plane + min(first + pixel, p.plane - 1)) * p.channels + channel;
    inputs[pixel] = Vector::load(p.pointers.input, element);
    if (p.pointers.residual)
      residuals[pixel] = Vector::load(p.pointers.residual, element);
  }
  const auto affines =
      Pack<NORM_F32, 3 * kSize>::load(p.affines, 3 * (sample * p.channels + channel));
#pragma unroll
  for (int pixel = 0; pixel < kPixelsPerThread; ++pixel) {
    float values[kSize];
#pragma unroll
    for (int index = 0; index < kSize; ++index)
      values[index] = fmaf(inputs[pixel].number(index) - affines.number(3 * index),
                           affines.number(3 * index + 1), affines.number(3 * index + 2));
    activateLeaky(p.slope, values);
    if (p.pointers.residual) {
#pragma unroll
      for (int index = 0; index < kSize; ++index)
        values[index] += residuals[pixel].number(index);
      activateLeaky(p.finalSlope, values);
    }
    if (first + pixel < p.plane)
      Vector::round({}, values)
          .store(p.pointers.output,
                 int64_t{sample * p.plane + first + pixel} * p.outputPitch + channel);
  }
}

} // namespace

bool suitsShortApply(const InstanceNormProblem &problem) {
  constexpr int64_t kMostElements = 1 << 23;
  const Geometry &geometry = problem.geometry;
  const NormType type = problem.input.type;
  return problem.output.type == type && type != NORM_I8 && geometry.lanes == geometry.channels &&
         geometry.channels % vectorSize(type) == 0 && problem.outputPitch <= INT32_MAX &&
         geometry.batch * geometry.plane * geometry.channels <= kMostElements &&
         isLeaky(problem.activation) && isLeaky(problem.finalActivation);
}

Kernel shortApply(const InstanceNormProblem &problem) {
  const Geometry &geometry = problem.geometry;
  const SmallDivisor vectors(geometry.channels / vectorSize(problem.input.type));
  const SmallDivisor groups(ceilDiv(geometry.plane, kPixelsPerThread));
  const LaunchShape shape{ceilDiv(geometry.batch * groups.value * vectors.value, kBlockSize)};
  auto *kernel = withFloatType(problem.input.type,
                               [](auto type) { return shortApplyKernel<decltype(type)::value>; });
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, shape.early(), arguments.stream,
           ShortParameters{
               NormPointers(problem, arguments, NormPart::Apply), arguments.inputs[1], vectors,
               groups, int(geometry.batch), int(geometry.plane), int(geometry.channels),
               int(std::max(problem.outputPitch, geometry.channels)),
               negativeSlope(problem.activation), negativeSlope(problem.finalActivation)});
  };
  return {"norm_apply_short", run};
}

} // namespace normrt::cuda
