// Reduce and softmax, in f32 with sums in f64.
#include "CPU/CpuBackend.h"
#include "CPU/Parallel.h"
#include "CPU/Simd.h"

#include <algorithm>

namespace normrt::cpu {
namespace {

/// A few neighbouring columns of one [length][inner] matrix.
struct Columns {
  static constexpr int64_t kMost = 64;
  template <class Value> using Each = std::array<Value, kMost>;

  /// Calls `body(column, offset)` for every element, in the order of memory.
  template <class Body> void forEach(Body body) const {
    for (int64_t row = 0; row < problem.length; ++row)
      for (int64_t column = 0; column < count; ++column)
        body(column, start + row * problem.inner + column);
  }

  Each<float> maxima(const float *x) const {
    Each<float> best;
    std::fill_n(best.begin(), count, -INFINITY);
    forEach([&](int64_t column, int64_t at) { best[column] = maxKeepingNaN(best[column], x[at]); });
    return best;
  }

  /// Of `term(column, offset)`.
  template <class Term> Each<double> sums(Term term) const {
    Each<double> total;
    std::fill_n(total.begin(), count, 0);
    forEach([&](int64_t column, int64_t at) { total[column] += term(column, at); });
    return total;
  }

  const AxisProblem &problem;
  /// `result` is the first one's index in [outer][inner].
  int64_t start, result, count;
};

/// Calls `body(columns, x, y)` for all columns.
template <class Body>
void forColumns(const AxisProblem &problem, const KernelArguments &arguments, Body body) {
  const int64_t tiles = ceilDiv(problem.inner, Columns::kMost);
  parallelFor(problem.outer * tiles, problem.length * problem.inner / tiles, [&](int64_t task) {
    const int64_t outer = task / tiles, first = task % tiles * Columns::kMost;
    body(Columns{problem, outer * problem.length * problem.inner + first,
                 outer * problem.inner + first, std::min(Columns::kMost, problem.inner - first)},
         static_cast<const float *>(arguments.inputs[0]),
         static_cast<float *>(arguments.outputs[0]));
  });
}

void reduceColumns(int32_t kind, const Columns &columns, const float *x, float *y) {
  if (kind == NORM_REDUCE_MAX) {
    std::copy_n(columns.maxima(x).begin(), columns.count, y + columns.result);
    return;
  }
  Columns::Each<double> sums{};
  if (kind == NORM_REDUCE_L2)
    sums = columns.sums([&](int64_t, int64_t at) { return double(x[at]) * x[at]; });
  else
    addRuns(x + columns.start, columns.problem.length, columns.problem.inner, sums.data(),
            columns.count);
  const auto divisor = double(kind == NORM_REDUCE_MEAN ? columns.problem.length : 1);
  for (int64_t column = 0; column < columns.count; ++column)
    y[columns.result + column] =
        float(kind == NORM_REDUCE_L2 ? std::sqrt(sums[column]) : sums[column] / divisor);
}

void softmaxColumns(const Columns &columns, const float *x, float *y) {
  const auto maxima = columns.maxima(x);
  const auto sums = columns.sums(
      [&](int64_t column, int64_t at) { return y[at] = std::exp(x[at] - maxima[column]); });
  columns.forEach([&](int64_t column, int64_t at) { y[at] /= float(sums[column]); });
}

} // namespace

Kernel CpuBackend::reduce(const ReduceProblem &problem) const {
  auto run = [problem](const KernelArguments &arguments) {
    forColumns(problem, arguments, [&](const Columns &columns, const float *x, float *y) {
      reduceColumns(problem.kind, columns, x, y);
    });
  };
  return {"reduce", run};
}

Kernel CpuBackend::softmax(const AxisProblem &problem) const {
  return {"softmax", [problem](const KernelArguments &arguments) {
            forColumns(problem, arguments, softmaxColumns);
          }};
}

} // namespace normrt::cpu
