// Vectorised loops over short runs of f32, from which the CPU kernels are composed. A run should
// fit the first-level cache. Dispatch.h picks the instruction set.
#pragma once

#include "Core/Formulas.h"
#include "Core/Tensor.h"

namespace normrt::cpu {

/// The longest run that the kernels use.
inline constexpr int64_t kRunLength = 1024;
using Run = std::array<float, kRunLength>;

/// Elements [offset, offset + count) as numbers: in place for f32, else decoded into `staging`.
const float *readRun(const Encoding &encoding, const void *tensor, int64_t offset, int64_t count,
                     float *staging);
void writeRun(const Encoding &encoding, void *tensor, int64_t offset, int64_t count,
              const float *values);

/// sums += x - pivots, and squares += (x - pivots)^2.
void accumulateRun(const float *x, const float *pivots, float *sums, float *squares, int64_t count);
/// sums += x, for each of `rows` runs that lie `pitch` apart.
void addRuns(const float *x, int64_t rows, int64_t pitch, double *sums, int64_t count);
/// squares += x^2.
void addSquaresRun(const float *x, float *squares, int64_t count);
/// y = (x - pivots) * gains + offsets.
void affineRun(const float *x, const float *pivots, const float *gains, const float *offsets,
               float *y, int64_t count);
/// y = a kind b, for a function of two operands.
void combineRun(int32_t kind, const float *a, const float *b, float *y, int64_t count);
void activateRun(Activation activation, float *values, int64_t count);

/// Rows [top, bottom) and columns [left, right) of a channel-last map that starts at `offset`.
struct MapWindow {
  const float *tensor;
  int64_t offset, width, lanes, top, bottom, left, right;
};
/// For each of the first `count` lanes, the window's first maximum and its row * width + column.
/// NaNs are skipped. A lane with nothing else gets `fallback` and -1.
void findMaxima(const MapWindow &window, float fallback, float *maxima, int32_t *pixels,
                int64_t count);

/// Zeroes the padding lanes among elements [offset, offset + count).
void clearPadding(const Geometry &geometry, NormType type, void *tensor, int64_t offset,
                  int64_t count);

} // namespace normrt::cpu
