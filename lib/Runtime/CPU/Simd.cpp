#include "CPU/Simd.h"
#include "CPU/Dispatch.h"

#include "Core/Float16.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "CPU/Simd.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace normrt::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Calls `body(tag, index)` for whole vectors, and then for the rest one element at a time.
template <class Number = float, class Body>
HWY_INLINE void forEachVector(int64_t count, Body body) {
  const hn::ScalableTag<Number> whole;
  const auto lanes = int64_t(hn::Lanes(whole));
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes)
    body(whole, index);
  for (; index < count; ++index)
    body(hn::CappedTag<Number, 1>(), index);
}

#include "CPU/Lanes.h"

// Without F16C, Highway's conversions mishandle infinities and do not round to even.
constexpr bool kHasHalfInstructions = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

void decodeHalves(const uint16_t *from, float *to, int64_t count) {
  if constexpr (!kHasHalfInstructions) {
    std::transform(from, from + count, to, fromHalfBits);
    return;
  }
  const auto *halves = reinterpret_cast<const hwy::float16_t *>(from);
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::Rebind<hwy::float16_t, decltype(d)> narrow;
    hn::StoreU(hn::PromoteTo(d, hn::LoadU(narrow, halves + i)), d, to + i);
  });
}

void encodeHalves(const float *from, uint16_t *to, int64_t count) {
  if constexpr (!kHasHalfInstructions) {
    std::transform(from, from + count, to, toHalfBits);
    return;
  }
  auto *halves = reinterpret_cast<hwy::float16_t *>(to);
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::Rebind<hwy::float16_t, decltype(d)> narrow;
    hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(d, from + i)), narrow, halves + i);
  });
}

void decodeBfloats(const uint16_t *from, float *to, int64_t count) {
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::Rebind<uint16_t, decltype(d)> narrow;
    hn::Rebind<uint32_t, decltype(d)> wide;
    auto bits = hn::ShiftLeft<16>(hn::PromoteTo(wide, hn::LoadU(narrow, from + i)));
    hn::StoreU(hn::BitCast(d, bits), d, to + i);
  });
}

// Highway's own conversion truncates.
void encodeBfloats(const float *from, uint16_t *to, int64_t count) {
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::Rebind<uint16_t, decltype(d)> narrow;
    hn::Rebind<uint32_t, decltype(d)> wide;
    auto x = hn::LoadU(d, from + i);
    auto bits = hn::BitCast(wide, hn::IfThenElse(hn::IsNaN(x), hn::Set(d, NAN), x));
    auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(wide, 1));
    auto rounded = hn::ShiftRight<16>(bits + hn::Set(wide, 0x7fff) + odd);
    hn::StoreU(hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<decltype(d)>(), rounded)),
               narrow, to + i);
  });
}

void decodeCodes(const Encoding &encoding, const int8_t *from, float *to, int64_t count) {
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::Rebind<int8_t, decltype(d)> narrow;
    hn::RebindToSigned<decltype(d)> wide;
    auto code = hn::ConvertTo(d, hn::PromoteTo(wide, hn::LoadU(narrow, from + i)));
    hn::StoreU((code - hn::Set(d, encoding.zeroPoint)) * hn::Set(d, encoding.scale), d, to + i);
  });
}

void encodeCodes(const Encoding &encoding, const float *from, int8_t *to, int64_t count) {
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::Rebind<int8_t, decltype(d)> narrow;
    auto steps = hn::LoadU(d, from + i) / hn::Set(d, encoding.scale);
    auto code = hn::Round(steps) + hn::Set(d, encoding.zeroPoint);
    auto lowest = hn::Set(d, encoding.lowest);
    code = hn::Min(hn::IfThenElse(code > lowest, code, lowest), hn::Set(d, encoding.highest));
    hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(code)), narrow, to + i);
  });
}

void decode(const Encoding &encoding, const void *from, float *to, int64_t count) {
  if (encoding.type == NORM_F16)
    decodeHalves(static_cast<const uint16_t *>(from), to, count);
  else if (encoding.type == NORM_BF16)
    decodeBfloats(static_cast<const uint16_t *>(from), to, count);
  else
    decodeCodes(encoding, static_cast<const int8_t *>(from), to, count);
}

void encode(const Encoding &encoding, const float *from, void *to, int64_t count) {
  if (encoding.type == NORM_F16)
    encodeHalves(from, static_cast<uint16_t *>(to), count);
  else if (encoding.type == NORM_BF16)
    encodeBfloats(from, static_cast<uint16_t *>(to), count);
  else
    encodeCodes(encoding, from, static_cast<int8_t *>(to), count);
}

void accumulate(const float *x, const float *pivots, float *sums, float *squares, int64_t count) {
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    auto distance = hn::LoadU(d, x + i) - hn::LoadU(d, pivots + i);
    hn::StoreU(hn::LoadU(d, sums + i) + distance, d, sums + i);
    hn::StoreU(hn::MulAdd(distance, distance, hn::LoadU(d, squares + i)), d, squares + i);
  });
}

void addRows(const float *x, int64_t rows, int64_t pitch, double *sums, int64_t count) {
  for (int64_t row = 0; row < rows; ++row, x += pitch)
    forEachVector<double>(count, [&](auto d, int64_t i) HWY_ATTR {
      const auto value = hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, decltype(d)>(), x + i));
      hn::StoreU(hn::LoadU(d, sums + i) + value, d, sums + i);
    });
}

void addSquares(const float *x, float *squares, int64_t count) {
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    auto value = hn::LoadU(d, x + i);
    hn::StoreU(hn::MulAdd(value, value, hn::LoadU(d, squares + i)), d, squares + i);
  });
}

void maximize(const MapWindow &window, float fallback, float *maxima, int32_t *pixels,
              int64_t count) {
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::RebindToSigned<decltype(d)> indices;
    // Starting from NaN lets even minus infinity win.
    auto best = hn::Set(d, NAN);
    auto where = hn::Set(indices, -1);
    for (int64_t row = window.top; row < window.bottom; ++row)
      for (int64_t column = window.left; column < window.right; ++column) {
        int64_t pixel = row * window.width + column;
        auto x = hn::LoadU(d, window.tensor + window.offset + pixel * window.lanes + i);
        auto wins = hn::Not(hn::Or(x <= best, hn::IsNaN(x)));
        best = hn::IfThenElse(wins, x, best);
        where =
            hn::IfThenElse(hn::RebindMask(indices, wins), hn::Set(indices, int32_t(pixel)), where);
      }
    hn::StoreU(hn::IfThenElse(hn::IsNaN(best), hn::Set(d, fallback), best), d, maxima + i);
    hn::StoreU(where, indices, pixels + i);
  });
}

void affine(const float *x, const float *pivots, const float *gains, const float *offsets, float *y,
            int64_t count) {
  forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    auto distance = hn::LoadU(d, x + i) - hn::LoadU(d, pivots + i);
    hn::StoreU(hn::MulAdd(distance, hn::LoadU(d, gains + i), hn::LoadU(d, offsets + i)), d, y + i);
  });
}

void combineAll(int32_t kind, const float *a, const float *b, float *y, int64_t count) {
  normfunctions::withBinary(kind, [&](auto known) HWY_ATTR {
    forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
      using Own = Lane<decltype(d)>;
      hn::StoreU(combine<Own>(known, hn::LoadU(d, a + i), hn::LoadU(d, b + i)).vector, d, y + i);
    });
  });
}

void activate(Activation activation, float *values, int64_t count) {
  normfunctions::withFunction(activation.kind, [&](auto known) HWY_ATTR {
    forEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
      using Own = Lane<decltype(d)>;
      const Own y =
          compute<Own>(known, hn::LoadU(d, values + i), activation.alpha, activation.beta);
      hn::StoreU(y.vector, d, values + i);
    });
  });
}

} // namespace
} // namespace normrt::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace normrt::cpu {

const float *readRun(const Encoding &encoding, const void *tensor, int64_t offset, int64_t count,
                     float *staging) {
  if (encoding.type == NORM_F32)
    return static_cast<const float *>(tensor) + offset;
  const char *from = static_cast<const char *>(tensor) + offset * elementBytes(encoding.type);
  NORM_BEST_VERSION(decode)(encoding, from, staging, count);
  return staging;
}

void writeRun(const Encoding &encoding, void *tensor, int64_t offset, int64_t count,
              const float *values) {
  char *to = static_cast<char *>(tensor) + offset * elementBytes(encoding.type);
  if (encoding.type == NORM_F32)
    std::memmove(to, values, count * sizeof(float));
  else
    NORM_BEST_VERSION(encode)(encoding, values, to, count);
}

void accumulateRun(const float *x, const float *pivots, float *sums, float *squares,
                   int64_t count) {
  NORM_BEST_VERSION(accumulate)(x, pivots, sums, squares, count);
}

void addRuns(const float *x, int64_t rows, int64_t pitch, double *sums, int64_t count) {
  NORM_BEST_VERSION(addRows)(x, rows, pitch, sums, count);
}

void addSquaresRun(const float *x, float *squares, int64_t count) {
  NORM_BEST_VERSION(addSquares)(x, squares, count);
}

void affineRun(const float *x, const float *pivots, const float *gains, const float *offsets,
               float *y, int64_t count) {
  NORM_BEST_VERSION(affine)(x, pivots, gains, offsets, y, count);
}

void combineRun(int32_t kind, const float *a, const float *b, float *y, int64_t count) {
  NORM_BEST_VERSION(combineAll)(kind, a, b, y, count);
}

void activateRun(Activation activation, float *values, int64_t count) {
  NORM_BEST_VERSION(activate)(activation, values, count);
}

void findMaxima(const MapWindow &window, float fallback, float *maxima, int32_t *pixels,
                int64_t count) {
  NORM_BEST_VERSION(maximize)(window, fallback, maxima, pixels, count);
}

void clearPadding(const Geometry &geometry, NormType type, void *tensor, int64_t offset,
                  int64_t count) {
  if (!geometry.isPadded())
    return;
  int64_t usedLanes = geometry.channels % geometry.lanes, bytes = elementBytes(type);
  for (int64_t row = offset / geometry.lanes; row * geometry.lanes < offset + count; ++row) {
    int64_t begin = std::max(row * geometry.lanes + usedLanes, offset);
    int64_t end = std::min((row + 1) * geometry.lanes, offset + count);
    if (begin < end && row / geometry.plane % geometry.blocks == geometry.blocks - 1)
      std::memset(static_cast<char *>(tensor) + begin * bytes, 0, (end - begin) * bytes);
  }
}

} // namespace normrt::cpu
#endif
