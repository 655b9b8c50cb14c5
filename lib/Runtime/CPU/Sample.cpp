// Resize and pool, in f32.
#include "CPU/CpuBackend.h"
#include "CPU/Parallel.h"

#include <algorithm>
#include <limits>

namespace normrt::cpu {
namespace {

/// One output row along the width, and the slab that it is made from.
struct Row {
  int64_t z, y;
  const float *slab;
  float *output;
};

template <class Axis, class Body>
void forEachRow(const SpatialProblem<Axis> &problem, const KernelArguments &arguments, Body body) {
  const Axis &depth = problem.axes[0], &height = problem.axes[1], &width = problem.axes[2];
  int64_t slabSize = depth.inputSize * height.inputSize * width.inputSize * problem.lanes;
  int64_t rowsPerSlab = depth.outputSize * height.outputSize;
  int64_t rowSize = width.outputSize * problem.lanes;
  parallelFor(problem.slabs * rowsPerSlab, rowSize, [&](int64_t row) {
    body(Row{row % rowsPerSlab / height.outputSize, row % height.outputSize,
             static_cast<const float *>(arguments.inputs[0]) + row / rowsPerSlab * slabSize,
             static_cast<float *>(arguments.outputs[0]) + row * rowSize});
  });
}

template <class Axis>
const float *inputRow(const SpatialProblem<Axis> &problem, const Row &row, int64_t z, int64_t y) {
  return row.slab + (z * problem.axes[1].inputSize + y) * problem.axes[2].inputSize * problem.lanes;
}

void resizeRow(const ResizeProblem &problem, const std::vector<ResizeTaps> &columns,
               const Row &row) {
  const int64_t lanes = problem.lanes;
  ResizeTaps z = problem.axes[0].taps(problem.sampling, problem.coordinates, row.z);
  ResizeTaps y = problem.axes[1].taps(problem.sampling, problem.coordinates, row.y);
  if (problem.sampling != NORM_INTERPOLATE_LINEAR) {
    const float *input = inputRow(problem, row, z.low, y.low);
    float *output = row.output;
    for (const ResizeTaps &x : columns)
      output = std::copy_n(input + x.low * lanes, lanes, output);
    return;
  }
  std::fill_n(row.output, columns.size() * lanes, 0);
  for (auto [depth, depthWeight] : {std::pair(z.low, 1 - z.weight), std::pair(z.high, z.weight)})
    for (auto [line, lineWeight] : {std::pair(y.low, 1 - y.weight), std::pair(y.high, y.weight)}) {
      float weight = depthWeight * lineWeight;
      if (weight == 0)
        continue;
      const float *input = inputRow(problem, row, depth, line);
      float *output = row.output;
      for (const ResizeTaps &x : columns) {
        const float *low = input + x.low * lanes, *high = input + x.high * lanes;
        for (int64_t lane = 0; lane < lanes; ++lane)
          output[lane] +=
              weight *
              (x.weight == 0 ? low[lane] : low[lane] * (1 - x.weight) + high[lane] * x.weight);
        output += lanes;
      }
    }
}

void poolPixel(const PoolProblem &problem, const Row &row, int64_t x) {
  const WindowAxis &depth = problem.axes[0], &height = problem.axes[1], &width = problem.axes[2];
  const int64_t lanes = problem.lanes;
  const bool isMax = problem.kind == NORM_POOL_MAX;
  float *output = row.output + x * lanes;
  int64_t divisor = depth.countedTaps(problem.kind, row.z) *
                    height.countedTaps(problem.kind, row.y) * width.countedTaps(problem.kind, x);
  std::fill_n(output, lanes, isMax && divisor > 0 ? -std::numeric_limits<float>::infinity() : 0);
  for (int64_t i = depth.firstTap(row.z); i < depth.endTap(row.z); ++i)
    for (int64_t j = height.firstTap(row.y); j < height.endTap(row.y); ++j) {
      const float *line = inputRow(problem, row, depth.start(row.z) + i * depth.dilation,
                                   height.start(row.y) + j * height.dilation);
      for (int64_t k = width.firstTap(x), end = width.endTap(x); k < end; ++k) {
        const float *input = line + (width.start(x) + k * width.dilation) * lanes;
        for (int64_t lane = 0; lane < lanes; ++lane)
          output[lane] =
              isMax ? maxKeepingNaN(output[lane], input[lane]) : output[lane] + input[lane];
      }
    }
  for (int64_t lane = 0; !isMax && divisor > 0 && lane < lanes; ++lane)
    output[lane] /= float(divisor);
}

} // namespace

Kernel CpuBackend::resize(const ResizeProblem &problem) const {
  std::vector<ResizeTaps> columns(problem.axes[2].outputSize);
  for (int64_t x = 0; x < std::ssize(columns); ++x)
    columns[x] = problem.axes[2].taps(problem.sampling, problem.coordinates, x);
  auto run = [problem, columns](const KernelArguments &arguments) {
    forEachRow(problem, arguments, [&](const Row &row) { resizeRow(problem, columns, row); });
  };
  return {"resize", run};
}

Kernel CpuBackend::pool(const PoolProblem &problem) const {
  auto run = [problem](const KernelArguments &arguments) {
    forEachRow(problem, arguments, [&](const Row &row) {
      for (int64_t x = 0; x < problem.axes[2].outputSize; ++x)
        poolPixel(problem, row, x);
    });
  };
  return {"pool", run};
}

} // namespace normrt::cpu
