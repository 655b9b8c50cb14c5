// The kernels that move runs of bytes without looking at them.
#include "CUDA/CudaBackend.h"
#include "CUDA/Rows.cuh"

#include <numeric>

namespace normrt::cuda {
namespace {

template <int Bytes>
using Word = std::conditional_t<
    Bytes == 16, uint4,
    std::conditional_t<Bytes == 4, uint32_t, std::conditional_t<Bytes == 2, uint16_t, uint8_t>>>;

int widestWord(int64_t bytes) { return bytes % 16 == 0 ? 16 : int(std::gcd(bytes, 4)); }

template <class Body> auto withWord(int bytes, Body body) {
  return withConstant<16, 4, 2, 1>(bytes,
                                   [&](auto size) { return body(Word<decltype(size)::value>()); });
}

/// Some neighbouring segments, in words. One launch writes them all, so it fills whole lines.
struct ConcatParameters {
  static constexpr int kMaxSegments = 8, kWordsPerThread = 4;
  struct Segment {
    /// Null for zeros.
    const void *input;
    int64_t begin, end, pitch;
  } segments[kMaxSegments];
  int count;
  Divisor width;
  int64_t words, outputPitch;
};

template <class Word>
__global__
__launch_bounds__(kBlockSize) void concatKernel(const __grid_constant__ ConcatParameters p,
                                                void *output) {
  constexpr int kCount = ConcatParameters::kWordsPerThread;
  const int64_t first = int64_t(blockIdx.x) * kCount * kBlockSize + threadIdx.x;
  Word words[kCount]{};
  int64_t targets[kCount];
#pragma unroll
  for (int slot = 0; slot < kCount; ++slot) {
    int64_t row = first + slot * kBlockSize;
    bool isInside = row < p.words;
    int64_t column = p.width.peel(row) + p.segments[0].begin;
    targets[slot] = row * p.outputPitch + column;
    for (int index = 0; index < p.count; ++index) {
      const ConcatParameters::Segment &segment = p.segments[index];
      if (isInside && segment.input && column >= segment.begin && column < segment.end)
        words[slot] =
            static_cast<const Word *>(segment.input)[row * segment.pitch + column - segment.begin];
    }
  }
#pragma unroll
  for (int slot = 0; slot < kCount; ++slot)
    if (first + slot * kBlockSize < p.words)
      static_cast<Word *>(output)[targets[slot]] = words[slot];
}

struct PadParameters {
  PadProblem problem;
  Divisor outputSizes[NORM_MAX_RANK], wordsPerRun;
  RowGrid grid;
  /// The constant, repeated.
  uint4 fill;
};

template <class Word>
__global__ __launch_bounds__(kBlockSize) void padKernel(const __grid_constant__ PadParameters p,
                                                        const void *input, void *output) {
  const RowGrid::Share share = p.grid.share();
  if (share.count == 0)
    return;
  const PadAxis &last = p.problem.axes[p.problem.rank - 1];
  int64_t row = share.row, start = 0, stride = last.inputSize * p.wordsPerRun.value;
  bool isConstant = false;
  for (int axis = p.problem.rank - 2; axis >= 0; --axis) {
    int64_t source = p.problem.axes[axis].source(p.problem.mode, p.outputSizes[axis].peel(row));
    isConstant |= source < 0;
    start += source * stride;
    stride *= p.problem.axes[axis].inputSize;
  }

  Word words[RowGrid::kVectorsPerThread];
#pragma unroll
  for (int slot = 0; slot < RowGrid::kVectorsPerThread; ++slot) {
    memcpy(&words[slot], &p.fill, sizeof(Word));
    if (slot >= share.count || isConstant)
      continue;
    int64_t position = share.firstVector + slot * kWarpSize, inRun = p.wordsPerRun.peel(position);
    if (int64_t source = last.source(p.problem.mode, position); source >= 0)
      words[slot] = static_cast<const Word *>(input)[start + source * p.wordsPerRun.value + inRun];
  }
  Word *target = static_cast<Word *>(output) + share.row * p.grid.vectorsPerRow + share.firstVector;
#pragma unroll
  for (int slot = 0; slot < RowGrid::kVectorsPerThread; ++slot)
    if (slot < share.count)
      target[slot * kWarpSize] = words[slot];
}

/// In words.
struct StridedParameters {
  static constexpr int kWordsPerThread = 4;
  int rank;
  Divisor sizes[StridedCopyProblem::kMaxRank];
  int64_t strides[StridedCopyProblem::kMaxRank], start, words;
};

template <class Word>
__global__
__launch_bounds__(kBlockSize) void stridedKernel(const __grid_constant__ StridedParameters p,
                                                 const void *input, void *output) {
  constexpr int kCount = StridedParameters::kWordsPerThread;
  const int64_t first = int64_t(blockIdx.x) * kCount * kBlockSize + threadIdx.x;
  int64_t positions[kCount], sources[kCount]{};
#pragma unroll
  for (int slot = 0; slot < kCount; ++slot)
    positions[slot] = min(first + slot * kBlockSize, p.words - 1);
  for (int loop = p.rank - 1; loop > 0; --loop)
#pragma unroll
    for (int slot = 0; slot < kCount; ++slot)
      sources[slot] += p.sizes[loop].peel(positions[slot]) * p.strides[loop];
  Word words[kCount];
#pragma unroll
  for (int slot = 0; slot < kCount; ++slot)
    words[slot] =
        static_cast<const Word *>(input)[p.start + sources[slot] + positions[slot] * p.strides[0]];
#pragma unroll
  for (int slot = 0; slot < kCount; ++slot)
    if (first + slot * kBlockSize < p.words)
      static_cast<Word *>(output)[first + slot * kBlockSize] = words[slot];
}

/// How many neighbouring elements always move together, from a multiple of that number.
int64_t commonRun(const StridedCopyProblem &problem) {
  const int last = problem.rank - 1;
  int64_t run = problem.strides[last] == 1 ? std::gcd(problem.sizes[last], problem.start) : 1;
  for (int loop = 0; loop < last; ++loop)
    run = std::gcd(run, problem.strides[loop]);
  return run;
}

} // namespace

Kernel CudaBackend::concat(const ConcatProblem &problem) const {
  int64_t alignment = std::gcd(problem.outputPitch, problem.skippedBytes);
  for (const ConcatProblem::Segment &segment : problem.segments)
    alignment = std::gcd(alignment, std::gcd(segment.bytes, segment.inputPitch));
  int wordBytes = widestWord(alignment);
  auto *kernel = withWord(wordBytes, [](auto word) { return concatKernel<decltype(word)>; });

  auto run = [=](const KernelArguments &arguments) {
    ConcatParameters p{};
    p.outputPitch = problem.outputPitch / wordBytes;
    const int64_t end = p.outputPitch - problem.skippedBytes / wordBytes;
    int64_t column = 0;
    for (size_t index = 0; column < end; ++index) {
      ConcatParameters::Segment &next = p.segments[p.count++];
      next = {nullptr, column, end, 0};
      if (index < problem.segments.size())
        next = {arguments.inputs[index], column, column + problem.segments[index].bytes / wordBytes,
                problem.segments[index].inputPitch / wordBytes};
      column = next.end;
      if (p.count < ConcatParameters::kMaxSegments && column < end)
        continue;
      p.width = Divisor(column - p.segments[0].begin);
      p.words = problem.rows * p.width.value;
      launch(kernel, {ceilDiv(p.words, int64_t{kBlockSize} * ConcatParameters::kWordsPerThread)},
             arguments.stream, p, arguments.outputs[0]);
      p.count = 0;
    }
  };
  return {join("concat_", wordBytes, 'b'), run};
}

Kernel CudaBackend::pad(const PadProblem &problem) const {
  int wordBytes = widestWord(problem.run * problem.elementBytes);
  uint32_t fill = problem.elementBytes == 2 ? problem.value * 0x10001 : problem.value;
  PadParameters p{};
  p.problem = problem;
  p.fill = {fill, fill, fill, fill};
  p.wordsPerRun = Divisor(problem.run * problem.elementBytes / wordBytes);
  int64_t rows = 1;
  for (int axis = 0; axis < problem.rank - 1; ++axis) {
    p.outputSizes[axis] = Divisor(problem.axes[axis].outputSize);
    rows *= problem.axes[axis].outputSize;
  }
  p.grid = RowGrid(rows, problem.axes[problem.rank - 1].outputSize * p.wordsPerRun.value);
  auto *kernel = withWord(wordBytes, [](auto word) { return padKernel<decltype(word)>; });
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, {p.grid.blocks()}, arguments.stream, p, arguments.inputs[0],
           arguments.outputs[0]);
  };
  return {join("pad_", wordBytes, 'b'), run};
}

Kernel CudaBackend::stridedCopy(const StridedCopyProblem &problem) const {
  const int wordBytes = widestWord(commonRun(problem) * problem.elementBytes);
  const int64_t perWord = wordBytes / problem.elementBytes;
  StridedParameters p{};
  p.rank = problem.rank;
  p.start = problem.start / perWord;
  p.words = 1;
  for (int loop = 0; loop < problem.rank; ++loop) {
    const bool isLast = loop == problem.rank - 1;
    p.sizes[loop] = Divisor(problem.sizes[loop] / (isLast ? perWord : 1));
    p.strides[loop] = problem.strides[loop] / (isLast ? 1 : perWord);
    p.words *= p.sizes[loop].value;
  }
  auto *kernel = withWord(wordBytes, [](auto word) { return stridedKernel<decltype(word)>; });
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, {ceilDiv(p.words, int64_t{kBlockSize} * StridedParameters::kWordsPerThread)},
           arguments.stream, p, arguments.inputs[0], arguments.outputs[0]);
  };
  return {join("strided_copy_", wordBytes, 'b'), run};
}

} // namespace normrt::cuda
