#include "CPU/CpuBackend.h"
#include "CPU/Parallel.h"
#include "CPU/Simd.h"
#include "Functions/FloatSteps.h"
#include "Functions/Table.h"

#include <algorithm>

namespace normrt::cpu {
namespace {

/// Fills `total` values with the first `length`.
void repeat(float *values, int64_t length, int64_t total) {
  for (; length < total; length *= 2)
    std::copy_n(values, std::min(length, total - length), values + length);
}

/// The values of one input at the output's elements [offset, offset + count).
const float *readInput(const ElementwiseProblem &problem, int input, const void *data,
                       int64_t offset, int64_t count, float *staging) {
  const Encoding &encoding = problem.inputs[input];
  const int64_t *strides = problem.strides[input];
  const int last = problem.rank - 1;
  std::array<int64_t, ElementwiseProblem::kMaxRank> position{};
  int64_t source = 0;
  for (int loop = last; loop >= 0; offset /= problem.sizes[loop--]) {
    position[loop] = offset % problem.sizes[loop];
    source += position[loop] * strides[loop];
  }

  for (int64_t done = 0; done < count;) {
    int64_t length = std::min(count - done, problem.sizes[last] - position[last]);
    float *to = staging + done;
    if (strides[last] == 1) {
      const float *values = readRun(encoding, data, source, length, to);
      if (length == count)
        return values;
      if (values != to)
        std::copy_n(values, length, to);
    } else if (strides[last] == 0) {
      std::fill_n(to, length, float(*readRun(encoding, data, source, 1, to)));
    } else {
      for (int64_t index = 0; index < length; ++index)
        to[index] = *readRun(encoding, data, source + index * strides[last], 1, to + index);
    }
    // A channel-last tensor's bias is one short row, many times over.
    if (length == problem.sizes[last] && last > 0 && strides[last - 1] == 0) {
      const int64_t rows =
          std::min((count - done) / length, problem.sizes[last - 1] - position[last - 1]);
      repeat(to, length, rows * length);
      done += (rows - 1) * length;
      position[last - 1] += rows - 1;
    }
    done += length;
    position[last] += length;
    source += length * strides[last];
    for (int loop = last; loop > 0 && position[loop] == problem.sizes[loop]; --loop) {
      source += strides[loop - 1] - position[loop] * strides[loop];
      position[loop] = 0;
      ++position[loop - 1];
    }
  }
  return staging;
}

/// `values` has those of the inputs and of the steps so far.
void computeStep(const NormStep &step, const float *const *values, float *y, int64_t count) {
  std::array<Run, 3> numbers;
  std::array<const float *, 3> operands{};
  const bool isActivation = normfunctions::isActivation(step);
  for (int index = 0; index < (isActivation ? 1 : step.isBinary != 0 ? 2 : 3); ++index) {
    const bool isNumber = step.operands[index] == NORM_NUMBER;
    if (isNumber)
      std::fill_n(numbers[index].begin(), count, step.numbers[index]);
    operands[index] = isNumber ? numbers[index].data() : values[step.operands[index]];
  }
  const auto [a, b, c] = operands;
  if (isActivation) {
    std::copy_n(a, count, y);
    return activateRun({step.kind, step.numbers[1], step.numbers[2]}, y, count);
  }
  if (step.isBinary != 0)
    return combineRun(step.kind, a, b, y, count);
#define NORM_STEP(constant, ...)                                                                   \
  for (int64_t index = 0; step.kind == (constant) && index < count; ++index)                       \
    y[index] = normfunctions::steps::computeStep(constant, a[index], b[index], c[index]);
#include "NormRuntime/NormFunctions.def"
}

} // namespace

Kernel CpuBackend::formula(const FormulaProblem &problem) const {
  auto run = [loops = problem.loops, formula = problem.formula](const KernelArguments &arguments) {
    // Short runs keep all the values in the first-level cache.
    constexpr int64_t kLength = 256, kValues = int64_t{NORM_MAX_FORMULA_INPUTS} + NORM_MAX_STEPS;
    const int64_t elements = loops.geometry.slabs() * loops.geometry.slabSize();
    parallelFor(ceilDiv(elements, kLength), kLength * formula.stepCount, [&](int64_t task) {
      const int64_t offset = task * kLength, count = std::min(kLength, elements - offset);
      float staging[kValues][kLength];
      const float *values[kValues]{};
      int next = 0;
      for (; next < loops.inputCount; ++next)
        values[next] = readInput(loops, next, arguments.inputs[next], offset, count, staging[next]);
      for (uint32_t step = 0; step < formula.stepCount; ++step, ++next) {
        computeStep(formula.steps[step], values, staging[next], count);
        values[next] = staging[next];
      }
      writeRun(loops.output, arguments.outputs[0], offset, count, values[next - 1]);
      clearPadding(loops.geometry, loops.output.type, arguments.outputs[0], offset, count);
    });
  };
  return {"formula", run};
}

Kernel CpuBackend::elementwise(const ElementwiseProblem &problem) const {
  auto run = [problem](const KernelArguments &arguments) {
    int64_t elements = problem.geometry.slabs() * problem.geometry.slabSize();
    parallelFor(ceilDiv(elements, kRunLength), kRunLength, [&](int64_t task) {
      int64_t offset = task * kRunLength, count = std::min(kRunLength, elements - offset);
      Run first, second;
      const bool writesFloats = problem.output.type == NORM_F32;
      float *y = writesFloats ? static_cast<float *>(arguments.outputs[0]) + offset : first.data();
      const float *a = readInput(problem, 0, arguments.inputs[0], offset, count, first.data());
      if (problem.kind != NORM_UNARY) {
        const float *b = readInput(problem, 1, arguments.inputs[1], offset, count, second.data());
        combineRun(problem.kind, a, b, y, count);
      } else if (a != y) {
        std::copy_n(a, count, y);
      }
      activateRun(problem.activation, y, count);
      if (!writesFloats)
        writeRun(problem.output, arguments.outputs[0], offset, count, y);
      clearPadding(problem.geometry, problem.output.type, arguments.outputs[0], offset, count);
    });
  };
  return {"elementwise", run};
}

} // namespace normrt::cpu
