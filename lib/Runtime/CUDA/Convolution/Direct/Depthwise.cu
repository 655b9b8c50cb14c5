// A thread computes one vector of a few neighbouring pixels. The reads of the threads around it
// keep the window in the cache.
#include "CUDA/Activation.cuh"
#include "CUDA/Convolution/Direct/Kernels.h"
#include "CUDA/Divisor.h"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {
namespace {

/// Small blocks spread a small tensor over more multiprocessors.
constexpr int kThreads = 128;

struct DepthwiseParameters {
  struct Axis {
    /// Those of a thread count as one.
    Divisor outputs;
    int inputSize, taps, stride, dilation, before;

    __device__ int start(int output) const { return output * stride - before; }
    __device__ bool contains(int position) const {
      return unsigned(position) < unsigned(inputSize);
    }
    __device__ uint32_t maskAt(int position) const { return contains(position) ? ~0U : 0; }
    __device__ int nearest(int position) const { return min(max(position, 0), inputSize - 1); }
  };
  Axis depth, height, width;
  Divisor vectorsPerPixel;
  int outputWidth;
  int64_t batch, channels, inputPitch, outputPitch;
  Activation activation;
};

/// Adds one row of the window. With several pixels, their inputs are `Stride` apart, and shared.
template <NormType Type, int Taps, int Stride, int Pixels, int Size>
__device__ __forceinline__ void addRow(const DepthwiseParameters &p, const void *input,
                                       int64_t line, int left, uint32_t kept, const void *filter,
                                       int64_t firstTap, float (&sums)[Pixels * Size]) {
  using Vector = Pack<Type, Size>;
  // A tap in the padding is loaded too and then cleared: behind a branch, each load would wait for
  // the one before.
  auto loadColumn = [&](int column) {
    const int x = left + column * (Pixels > 1 ? 1 : p.width.dilation);
    Vector values = Vector::load(input, line + p.width.nearest(x) * p.inputPitch);
#pragma unroll
    for (uint32_t &word : values.words)
      word &= kept & p.width.maskAt(x);
    return values;
  };
  auto loadTap = [&](int tap) { return Vector::load(filter, firstTap + tap * p.channels); };
  auto addProduct = [&](int pixel, const Vector &values, const Vector &weights) {
#pragma unroll
    for (int index = 0; index < Size; ++index)
      sums[pixel * Size + index] += values.number(index) * weights.number(index);
  };
  if constexpr (Pixels == 1) {
#pragma unroll
    for (int tap = 0; tap < (Taps > 0 ? Taps : p.width.taps); ++tap)
      addProduct(0, loadColumn(tap), loadTap(tap));
  } else {
    Vector weights[Taps];
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap)
      weights[tap] = loadTap(tap);
#pragma unroll
    for (int column = 0; column < (Pixels - 1) * Stride + Taps; ++column) {
      const Vector values = loadColumn(column);
#pragma unroll
      for (int pixel = 0; pixel < Pixels; ++pixel)
        if (const int tap = column - pixel * Stride; tap >= 0 && tap < Taps)
          addProduct(pixel, values, weights[tap]);
    }
  }
}

/// `Taps` is the height and width of the window, or 0 for any.
template <NormType Type, int Taps, int Stride, int Pixels>
__global__ __launch_bounds__(kThreads,
                             4) void depthwiseKernel(const __grid_constant__ DepthwiseParameters p,
                                                     const void *input, const void *filter,
                                                     const void *bias, void *output) {
  constexpr int kSize = vectorSize(Type);
  letNextKernelStart();
  int64_t outputRow = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  const int64_t channel = p.vectorsPerPixel.peel(outputRow) * kSize;
  const int firstPixel = int(p.width.outputs.peel(outputRow)) * Pixels;
  int64_t sample = outputRow;
  const int top = p.height.start(int(p.height.outputs.peel(sample)));
  const int front = p.depth.start(int(p.depth.outputs.peel(sample)));
  const int rows = Taps > 0 ? Taps : p.height.taps, columns = Taps > 0 ? Taps : p.width.taps;
  awaitEarlierKernels();
  if (sample >= p.batch)
    return;

  Pack<NORM_F32, kSize> offsets{};
  if (bias)
    offsets = Pack<NORM_F32, kSize>::load(bias, channel);
  float sums[Pixels * kSize]{};
#pragma unroll 1
  for (int plane = 0; plane < p.depth.taps; ++plane) {
    const int z = front + plane * p.depth.dilation;
    if (!p.depth.contains(z))
      continue;
    // A small tensor would wait longer for more code than for its loads.
#pragma unroll(Taps == 3 && Pixels == 1 ? 3 : 1)
    for (int row = 0; row < rows; ++row) {
      const int y = top + row * p.height.dilation;
      const int64_t line =
          (sample * p.depth.inputSize + z) * p.height.inputSize + p.height.nearest(y);
      addRow<Type, Taps, Stride, Pixels, kSize>(
          p, input, line * p.width.inputSize * p.inputPitch + channel, p.width.start(firstPixel),
          p.height.maskAt(y), filter, (plane * rows + row) * columns * p.channels + channel, sums);
    }
  }
#pragma unroll
  for (int index = 0; index < Pixels * kSize; ++index)
    sums[index] += offsets.number(index % kSize);
  activate(p.activation, sums);
#pragma unroll
  for (int pixel = 0; pixel < Pixels; ++pixel) {
    float values[kSize];
#pragma unroll
    for (int index = 0; index < kSize; ++index)
      values[index] = sums[pixel * kSize + index];
    if (firstPixel + pixel < p.outputWidth)
      Pack<Type, kSize>::round({Type}, values)
          .store(output,
                 (outputRow * p.outputWidth + firstPixel + pixel) * p.outputPitch + channel);
  }
}

/// Transposed and without dilation. A thread adds the inputs whose windows cover its pixel.
template <NormType Type>
__global__
__launch_bounds__(kThreads) void spreadingKernel(const __grid_constant__ DepthwiseParameters p,
                                                 const void *input, const void *filter,
                                                 const void *bias, void *output) {
  constexpr int kSize = vectorSize(Type);
  using Vector = Pack<Type, kSize>;
  /// From the last such input backwards.
  struct Cover {
    __device__ Cover(const DepthwiseParameters::Axis &axis, int64_t &index)
        : stride(axis.stride), taps(axis.taps) {
      const int position = int(axis.outputs.peel(index)) + axis.before;
      input = min(position / stride, axis.inputSize - 1);
      tap = position - input * stride;
    }
    __device__ bool isLeft() const { return input >= 0 && tap < taps; }
    __device__ void advance() {
      --input;
      tap += stride;
    }
    int stride, taps, input, tap;
  };
  letNextKernelStart();
  int64_t pixel = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  const int64_t channel = p.vectorsPerPixel.peel(pixel) * kSize;
  int64_t sample = pixel;
  const Cover across(p.width, sample), down(p.height, sample), through(p.depth, sample);
  awaitEarlierKernels();
  if (sample >= p.batch)
    return;
  float sums[kSize]{};
  if (bias)
    loadValues({NORM_F32}, bias, channel, sums);
  for (Cover z = through; z.isLeft(); z.advance())
    for (Cover y = down; y.isLeft(); y.advance()) {
      const int64_t line = ((sample * p.depth.inputSize + z.input) * p.height.inputSize + y.input) *
                           p.width.inputSize;
      for (Cover x = across; x.isLeft(); x.advance()) {
        const Vector values = Vector::load(input, (line + x.input) * p.inputPitch + channel);
        const Vector weights = Vector::load(
            filter, ((z.tap * y.taps + y.tap) * x.taps + x.tap) * p.channels + channel);
#pragma unroll
        for (int index = 0; index < kSize; ++index)
          sums[index] += values.number(index) * weights.number(index);
      }
    }
  activate(p.activation, sums);
  Vector::round({Type}, sums).store(output, pixel * p.outputPitch + channel);
}

DepthwiseParameters::Axis describeAxis(const WindowAxis &axis, int pixels = 1) {
  return {Divisor(ceilDiv(axis.outputSize, pixels)),
          int(axis.inputSize),
          int(axis.taps),
          int(axis.stride),
          int(axis.dilation),
          int(axis.before)};
}

constexpr int kSharingPixels = 4;

template <NormType Type> auto findKernel(int taps, int64_t stride, int pixels) {
  if (taps == 0)
    return depthwiseKernel<Type, 0, 0, 1>;
  return withConstant<3, 5>(taps, [&](auto size) {
    constexpr int kTaps = decltype(size)::value;
    return pixels == 1   ? depthwiseKernel<Type, kTaps, 0, 1>
           : stride == 1 ? depthwiseKernel<Type, kTaps, 1, kSharingPixels>
                         : depthwiseKernel<Type, kTaps, 2, kSharingPixels>;
  });
}

} // namespace

Kernel depthwiseConvolution(const DirectProblem &problem, int multiprocessors) {
  const auto &[depth, height, width] = problem.axes;
  const int taps =
      !problem.transposed && height.taps == width.taps && (width.taps == 3 || width.taps == 5)
          ? int(width.taps)
          : 0;
  const int64_t vectorsPerPixel = problem.outputChannels / vectorSize(problem.type);
  // Sharing saves instructions, but must leave each multiprocessor a block.
  const bool shares = taps > 0 && width.stride <= 2 && width.dilation == 1 &&
                      problem.outputPixels() * vectorsPerPixel >=
                          int64_t{kSharingPixels} * kThreads * multiprocessors;
  const int pixels = shares ? kSharingPixels : 1;
  const DepthwiseParameters p{describeAxis(depth),         describeAxis(height),
                              describeAxis(width, pixels), Divisor(vectorsPerPixel),
                              int(width.outputSize),       problem.batch,
                              problem.outputChannels,      problem.inputPitch,
                              problem.outputPitch,         problem.activation};
  auto *kernel = withFloatType(problem.type, [&, stride = width.stride](auto type) {
    constexpr NormType kType = decltype(type)::value;
    return problem.transposed ? spreadingKernel<kType> : findKernel<kType>(taps, stride, pixels);
  });
  const int64_t threads =
      problem.outputPixels() / width.outputSize * p.width.outputs.value * vectorsPerPixel;
  const LaunchShape shape{ceilDiv(threads, kThreads), kThreads};
  auto run = [=, hasBias = problem.hasBias](const KernelArguments &arguments) {
    launch(kernel, shape.early(), arguments.stream, p, arguments.inputs[0], arguments.inputs[1],
           hasBias ? arguments.inputs[2] : nullptr, arguments.outputs[0]);
  };
  return {problem.transposed ? "depthwise_transposed"
          : taps == 0        ? "depthwise_any"
                             : join("depthwise_", taps, 'x', taps, shares ? "_shared" : ""),
          run};
}

} // namespace normrt::cuda
