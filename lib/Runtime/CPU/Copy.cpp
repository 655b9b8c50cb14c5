// The kernels that move runs of bytes without looking at them.
#include "CPU/CpuBackend.h"
#include "CPU/Parallel.h"

#include <algorithm>
#include <cstring>

namespace normrt::cpu {
namespace {

constexpr int64_t kBytesPerTask = int64_t{1} << 16;

void fill(const PadProblem &problem, char *to, int64_t bytes) {
  if (problem.value == 0) {
    std::memset(to, 0, bytes);
    return;
  }
  for (int64_t offset = 0; offset < bytes; offset += problem.elementBytes)
    std::memcpy(to + offset, &problem.value, problem.elementBytes);
}

/// A row runs along the last axis.
void padRow(const PadProblem &problem, const char *input, char *output, int64_t row) {
  const PadAxis &last = problem.axes[problem.rank - 1];
  const int64_t runBytes = problem.run * problem.elementBytes;
  output += row * last.outputSize * runBytes;
  int64_t sourceRow = 0, stride = 1;
  for (int index = problem.rank - 2; index >= 0; --index) {
    const PadAxis &axis = problem.axes[index];
    int64_t source = axis.source(problem.mode, row % axis.outputSize);
    if (source < 0)
      return fill(problem, output, last.outputSize * runBytes);
    sourceRow += source * stride;
    stride *= axis.inputSize;
    row /= axis.outputSize;
  }
  for (int64_t position = 0, length = 0; position < last.outputSize; position += length) {
    bool startsInterior = position == last.before + last.firstKept() && last.kept() > 0;
    length = startsInterior ? last.kept() : 1;
    int64_t source = last.source(problem.mode, position);
    if (source < 0)
      fill(problem, output + position * runBytes, runBytes);
    else
      std::memcpy(output + position * runBytes,
                  input + (sourceRow * last.inputSize + source) * runBytes, length * runBytes);
  }
}

/// Copies the output's elements [offset, offset + count), which lie in one row.
template <class Bits>
void copyPiece(const StridedCopyProblem &problem, const KernelArguments &arguments, int64_t offset,
               int64_t count) {
  const Bits *from = static_cast<const Bits *>(arguments.inputs[0]) + problem.start;
  Bits *to = static_cast<Bits *>(arguments.outputs[0]) + offset;
  for (int loop = problem.rank - 1; loop >= 0; offset /= problem.sizes[loop--])
    from += offset % problem.sizes[loop] * problem.strides[loop];
  const int64_t stride = problem.strides[problem.rank - 1];
  for (int64_t index = 0; index < count; ++index)
    to[index] = from[index * stride];
}

} // namespace

Kernel CpuBackend::copy(size_t bytes) const {
  Kernel kernel = concat({1, int64_t(bytes), {{int64_t(bytes), int64_t(bytes)}}});
  kernel.name = "copy";
  return kernel;
}

Kernel CpuBackend::concat(const ConcatProblem &problem) const {
  auto run = [problem](const KernelArguments &arguments) {
    int64_t rowBytes = problem.outputPitch - problem.skippedBytes;
    int64_t pieces = ceilDiv(rowBytes, kBytesPerTask);
    parallelFor(problem.rows * pieces, rowBytes / pieces, [&](int64_t task) {
      int64_t row = task / pieces, begin = task % pieces * kBytesPerTask, start = 0;
      int64_t end = std::min(begin + kBytesPerTask, rowBytes);
      char *output = static_cast<char *>(arguments.outputs[0]) + row * problem.outputPitch;
      for (size_t index = 0; index < problem.segments.size(); ++index) {
        const ConcatProblem::Segment &segment = problem.segments[index];
        const char *input = static_cast<const char *>(arguments.inputs[index]);
        int64_t length = std::min(end, start + segment.bytes) - begin;
        if (length > 0) {
          std::memcpy(output + begin, input + row * segment.inputPitch + begin - start, length);
          begin += length;
        }
        start += segment.bytes;
      }
      std::memset(output + begin, 0, end - begin);
    });
  };
  return {"concat", run};
}

Kernel CpuBackend::pad(const PadProblem &problem) const {
  auto run = [problem](const KernelArguments &arguments) {
    int64_t rows = 1;
    for (int index = 0; index < problem.rank - 1; ++index)
      rows *= problem.axes[index].outputSize;
    parallelFor(rows, problem.axes[problem.rank - 1].outputSize * problem.run, [&](int64_t row) {
      padRow(problem, static_cast<const char *>(arguments.inputs[0]),
             static_cast<char *>(arguments.outputs[0]), row);
    });
  };
  return {"pad", run};
}

Kernel CpuBackend::stridedCopy(const StridedCopyProblem &problem) const {
  auto *copyBits = problem.elementBytes == 1   ? copyPiece<uint8_t>
                   : problem.elementBytes == 2 ? copyPiece<uint16_t>
                                               : copyPiece<uint32_t>;
  auto run = [problem, copyBits](const KernelArguments &arguments) {
    const int64_t width = problem.sizes[problem.rank - 1];
    const int64_t most = kBytesPerTask / problem.elementBytes, pieces = ceilDiv(width, most);
    int64_t rows = 1;
    for (int loop = 0; loop < problem.rank - 1; ++loop)
      rows *= problem.sizes[loop];
    parallelFor(rows * pieces, width / pieces, [&](int64_t task) {
      const int64_t column = task % pieces * most;
      copyBits(problem, arguments, task / pieces * width + column, std::min(most, width - column));
    });
  };
  return {"strided_copy", run};
}

} // namespace normrt::cpu
