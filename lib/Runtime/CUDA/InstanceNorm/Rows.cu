// Instance norm of a linear tensor with small groups. Each group is one row in memory, and lives in
// the registers of part of a warp, of a warp, or of a block.
#include "CUDA/InstanceNorm/Parts.cuh"

namespace normrt::cuda {
namespace {

constexpr int kMaxThreads = 1024;

NORM_HOST_DEVICE constexpr int vectorsPerThread(int size) { return size == 1 ? 8 : 4; }

struct RowsParameters {
  InstanceNormProblem problem;
  NormPointers pointers;
  int64_t rows;
  int length, threadsPerRow;
  Divisor groups;
};

__device__ Moments sumRow(Moments moments, int threadsPerRow) {
  moments = sumAcross(moments, min(threadsPerRow, kWarpSize));
  if (threadsPerRow <= kWarpSize)
    return moments;
  __shared__ Moments perWarp[kMaxThreads / kWarpSize];
  const int warp = threadIdx.x / kWarpSize, warps = threadsPerRow / kWarpSize;
  if (threadIdx.x % kWarpSize == 0)
    perWarp[warp] = moments;
  __syncthreads();
  return sumAcross(perWarp[(warp & ~(warps - 1)) + (threadIdx.x & (warps - 1))], warps);
}

template <NormType Type, int Size>
__global__ __launch_bounds__(kMaxThreads) void rowsKernel(const __grid_constant__ RowsParameters p) {
  constexpr int kCount = vectorsPerThread(Size);
  const InstanceNormProblem &problem = p.problem;
  const int64_t wanted = (int64_t(blockIdx.x) * blockDim.x + threadIdx.x) >> (__ffs(p.threadsPerRow) - 1);
  // Threads past the last row go along, with nothing to do, for the shuffles' sake.
  const int length = wanted < p.rows ? p.length : 0;
  int64_t row = min(wanted, p.rows - 1);
  const int64_t start = row * p.length;
  const int first = (threadIdx.x & (p.threadsPerRow - 1)) * Size, step = p.threadsPerRow * Size;

  Pack<Type, Size> vectors[kCount];
#pragma unroll
  for (int slot = 0; slot < kCount; ++slot)
    if (first + slot * step < length)
      vectors[slot] = Pack<Type, Size>::load(p.pointers.input, start + first + slot * step);
  const int plane = int(problem.geometry.plane);
  const float pivot = choosePivot(problem.channelsPerGroup, plane, [&](int64_t channel, int64_t pixel) {
    return Pack<Type, 1>::load(p.pointers.input, start + channel * plane + pixel).number(0);
  });
  const int64_t firstChannel = p.groups.peel(row) * problem.channelsPerGroup;
  const float scale = loadValue({problem.scaleType}, p.pointers.scale, firstChannel);
  const float bias = loadValue({problem.biasType}, p.pointers.bias, firstChannel);

  Moments total{};
#pragma unroll
  for (int index = 0; index < kCount * Size; ++index)
    if (first + index / Size * step < length)
      accumulate(total, vectors[index / Size].number(index % Size) - pivot);
  total = sumRow(total, p.threadsPerRow);

  ChannelAffine affine = channelAffine(problem, pivot, total, scale, bias);
#pragma unroll
  for (int slot = 0; slot < kCount; ++slot) {
    const int offset = first + slot * step;
    if (offset >= length)
      break;
    if (problem.channelsPerGroup > 1)
      affine = channelAffine(problem, p.pointers, firstChannel + offset / plane, pivot, total);
    float values[Size];
#pragma unroll
    for (int index = 0; index < Size; ++index)
      values[index] = fmaf(vectors[slot].number(index) - pivot, affine.gain, affine.offset);
    finishAndStore(problem, p.pointers, start + offset, values, 0);
  }
}

int rowVectorSize(const InstanceNormProblem &problem) {
  int size = vectorSize(problem.input.type);
  return problem.geometry.plane % size == 0 ? size : 1;
}

int64_t threadsPerRow(const InstanceNormProblem &problem) {
  int size = rowVectorSize(problem);
  int64_t vectors = problem.channelsPerGroup * problem.geometry.plane / size;
  // Enough neighbours to fill a line, if the row is that long.
  return nextPowerOfTwo(std::max(ceilDiv(vectors, vectorsPerThread(size)), std::min<int64_t>(vectors, 4)));
}

} // namespace

bool rowsSupport(const InstanceNormProblem &problem) {
  return problem.geometry.lanes == 1 && threadsPerRow(problem) <= kMaxThreads;
}

Kernel rowsNorm(const InstanceNormProblem &problem) {
  const int size = rowVectorSize(problem), perRow = int(threadsPerRow(problem));
  auto *kernel = withType(problem.input.type, [&](auto type) {
    constexpr NormType kType = decltype(type)::value;
    return withConstant<vectorSize(kType), 1>(
        size, [](auto size) { return rowsKernel<kType, decltype(size)::value>; });
  });
  const int64_t groups = problem.geometry.channels / problem.channelsPerGroup;
  const int64_t rows = problem.geometry.batch * groups;
  const int threads = std::max(perRow, 128);
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, {ceilDiv(rows * perRow, threads), threads}, arguments.stream,
           RowsParameters{problem, NormPointers(problem, arguments), rows,
                          int(problem.channelsPerGroup * problem.geometry.plane), perRow,
                          Divisor(groups)});
  };
  return {join("instance_norm_rows_x", size), run};
}

} // namespace normrt::cuda
