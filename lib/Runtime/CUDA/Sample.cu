// Resize and pool. A thread computes vectors of neighbouring lanes.
#include "CUDA/CudaBackend.h"
#include "CUDA/Rows.cuh"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {
namespace {

/// Reads the pixels of one slab, at one thread's lanes.
template <int Size> struct SlabReader {
  const void *input;
  NormType type;
  int64_t start, height, width, pitch;

  __device__ int64_t element(int64_t z, int64_t y, int64_t x) const {
    return start + ((z * height + y) * width + x) * pitch;
  }
  __device__ void operator()(int64_t z, int64_t y, int64_t x, float (&values)[Size]) const {
    loadValues({type}, input, element(z, y, x), values);
  }
};

/// Nearest sampling is a kernel of its own, as it needs far fewer registers.
template <bool IsLinear> class Resizer {
public:
  using Problem = ResizeProblem;

  __device__ Resizer(const Problem &problem, int64_t z, int64_t y)
      : problem(problem), depth(taps(0, z)), height(taps(1, y)) {}

  template <int Size>
  __device__ void compute(const SlabReader<Size> &read, int64_t x, float (&result)[Size]) const {
    ResizeTaps width = taps(2, x);
    if (!IsLinear)
      return read(depth.low, height.low, width.low, result);
    addPlane(read, depth.low, 1 - depth.weight, width, result);
    if (depth.weight != 0)
      addPlane(read, depth.high, depth.weight, width, result);
  }

private:
  /// Its four loads are in flight together.
  template <int Size>
  __device__ __forceinline__ void addPlane(const SlabReader<Size> &read, int64_t z, float share,
                                           const ResizeTaps &width, float (&result)[Size]) const {
    const int64_t elements[4]{
        read.element(z, height.low, width.low), read.element(z, height.low, width.high),
        read.element(z, height.high, width.low), read.element(z, height.high, width.high)};
    float values[4][Size];
    loadValues({read.type}, read.input, elements, values);
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const float weight = share * (corner >= 2 ? height.weight : 1 - height.weight) *
                           (corner % 2 == 1 ? width.weight : 1 - width.weight);
      if (weight != 0) {
#pragma unroll
        for (int index = 0; index < Size; ++index)
          result[index] += weight * values[corner][index];
      }
    }
  }

  __device__ ResizeTaps taps(int axis, int64_t position) const {
    return problem.axes[axis].taps(problem.sampling, problem.coordinates, position);
  }

  const Problem &problem;
  ResizeTaps depth, height;
};

class Pooler {
public:
  using Problem = PoolProblem;

  __device__ Pooler(const Problem &problem, int64_t z, int64_t y)
      : problem(problem), depth(window(0, z)), height(window(1, y)) {}

  template <int Size>
  __device__ void compute(const SlabReader<Size> &read, int64_t x, float (&result)[Size]) const {
    Window width = window(2, x);
    int64_t divisor = depth.counted * height.counted * width.counted;
    if (divisor == 0)
      return;
    bool isMax = problem.kind == NORM_POOL_MAX;
#pragma unroll
    for (float &value : result)
      value = isMax ? -INFINITY : 0;
    for (int64_t i = depth.begin; i < depth.end; i += problem.axes[0].dilation)
      for (int64_t j = height.begin; j < height.end; j += 2 * problem.axes[1].dilation)
        for (int64_t k = width.begin; k < width.end; k += 2 * problem.axes[2].dilation)
          addSquare(read, i, j, k, width.end, result);
#pragma unroll
    for (float &value : result)
      value *= isMax ? 1 : 1 / float(divisor);
  }

private:
  struct Window {
    int64_t begin, end, counted;
  };

  /// Two rows of two taps, as far as they exist. Their loads are in flight together.
  template <int Size>
  __device__ __forceinline__ void addSquare(const SlabReader<Size> &read, int64_t z, int64_t y,
                                            int64_t x, int64_t end, float (&result)[Size]) const {
    const int64_t below = y + problem.axes[1].dilation, right = x + problem.axes[2].dilation;
    const bool exists[4]{true, right < end, below < height.end, right < end && below < height.end};
    int64_t elements[4];
#pragma unroll
    for (int tap = 0; tap < 4; ++tap)
      elements[tap] = read.element(z, exists[tap] && tap >= 2 ? below : y,
                                   exists[tap] && tap % 2 == 1 ? right : x);
    float values[4][Size];
    loadValues({read.type}, read.input, elements, values);
#pragma unroll
    for (int index = 0; index < 4 * Size; ++index) {
      float &total = result[index % Size];
      const float value = values[index / Size][index % Size];
      if (exists[index / Size])
        total = problem.kind == NORM_POOL_MAX ? maxKeepingNaN(total, value) : total + value;
    }
  }

  __device__ Window window(int index, int64_t position) const {
    const WindowAxis &axis = problem.axes[index];
    return {axis.start(position) + axis.firstTap(position) * axis.dilation,
            axis.start(position) + axis.endTap(position) * axis.dilation,
            axis.countedTaps(problem.kind, position)};
  }

  const Problem &problem;
  Window depth, height;
};

template <class Problem> struct SampleParameters {
  Problem problem;
  RowGrid grid;
  Divisor depth, height, vectorsPerPixel;
};

template <class Sampler, int Size>
__global__ __launch_bounds__(kBlockSize) void sampleKernel(
    const __grid_constant__ SampleParameters<typename Sampler::Problem> p, const void *input,
    void *output) {
  letNextKernelStart();
  const RowGrid::Share share = p.grid.share();
  const auto &axes = p.problem.axes;
  int64_t slab = share.row, y = p.height.peel(slab), z = p.depth.peel(slab);
  const int64_t height = axes[1].inputSize, width = axes[2].inputSize, pitch = p.problem.inputPitch;
  const int64_t slabStart = slab * axes[0].inputSize * height * width * pitch;
  const Sampler sampler(p.problem, z, y);
  awaitEarlierKernels();
#pragma unroll 1
  for (int slot = 0; slot < share.count; ++slot) {
    int64_t x = share.firstVector + slot * kWarpSize;
    int64_t lane = p.vectorsPerPixel.peel(x) * Size;
    float result[Size]{};
    sampler.compute(SlabReader<Size>{input, p.problem.type, slabStart + lane, height, width, pitch},
                    x, result);
    storeValues({p.problem.type}, output,
                (share.row * axes[2].outputSize + x) * p.problem.outputPitch + lane, result);
  }
}

template <class Sampler> Kernel sample(const char *name, const typename Sampler::Problem &problem) {
  int size = problem.lanes % 8 == 0 ? 8 : problem.lanes % 4 == 0 ? 4 : 1;
  int64_t depth = problem.axes[0].outputSize, height = problem.axes[1].outputSize;
  const int64_t rows = problem.slabs * depth * height;
  const int64_t vectorsPerRow = problem.axes[2].outputSize * problem.lanes / size;
  // A thread takes its vectors one after the other, which a small tensor would wait for.
  const int vectorsPerThread = rows * vectorsPerRow < (1 << 19) ? 1 : RowGrid::kVectorsPerThread;
  SampleParameters<typename Sampler::Problem> p{
      problem, RowGrid(rows, vectorsPerRow, vectorsPerThread), Divisor(depth), Divisor(height),
      Divisor(problem.lanes / size)};
  auto *kernel = withConstant<8, 4, 1>(
      size, [](auto size) { return sampleKernel<Sampler, decltype(size)::value>; });
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, LaunchShape{p.grid.blocks()}.early(), arguments.stream, p, arguments.inputs[0],
           arguments.outputs[0]);
  };
  return {join(name, "_x", size), run};
}

} // namespace

Kernel CudaBackend::resize(const ResizeProblem &problem) const {
  return problem.sampling == NORM_INTERPOLATE_LINEAR ? sample<Resizer<true>>("resize", problem)
                                                     : sample<Resizer<false>>("resize", problem);
}

Kernel CudaBackend::pool(const PoolProblem &problem) const {
  return sample<Pooler>("pool", problem);
}

} // namespace normrt::cuda
