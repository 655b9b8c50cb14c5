// Layer norm in two passes over each row, with sums in f64.
#include "CPU/CpuBackend.h"
#include "CPU/Parallel.h"

#include <cmath>

namespace normrt::cpu {

Kernel CpuBackend::layerNorm(const LayerNormProblem &problem) const {
  auto run = [length = problem.length, problem](const KernelArguments &arguments) {
    const auto *scale = static_cast<const float *>(arguments.inputs[1]);
    const auto *bias = static_cast<const float *>(arguments.inputs[2]);
    parallelFor(problem.rows, length, [&](int64_t row) {
      const float *x = static_cast<const float *>(arguments.inputs[0]) + row * length;
      float *y = static_cast<float *>(arguments.outputs[0]) + row * length;
      double sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t index = 0; index < length; ++index)
        sum += x[index];
      const double mean = sum / double(length);
#pragma omp simd reduction(+ : squares)
      for (int64_t index = 0; index < length; ++index)
        squares += (x[index] - mean) * (x[index] - mean);
      const double spread = squares / double(length) + problem.epsilon;
      const auto gain = float(spread == 0 ? 0 : 1 / std::sqrt(spread));
      const auto pivot = float(mean), rest = float(mean - pivot);
#pragma omp simd
      for (int64_t index = 0; index < length; ++index)
        y[index] = (x[index] - pivot - rest) * gain * scale[index] + bias[index];
    });
  };
  return {"layer_norm", run};
}

} // namespace normrt::cpu
