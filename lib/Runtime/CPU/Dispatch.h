// Chooses among the versions of a function that Highway compiles. Include it before Highway.
//
// Highway's own dispatch is in its shared library, whose builds need too new a libgcc for a wheel.
#pragma once

#define HWY_HEADER_ONLY
// Of the targets beyond the baseline, only AVX2 and AVX-512. The better ones have lower bits.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1))

#include <type_traits>

namespace normrt::cpu {

/// A version that was not compiled is null.
template <class Function>
Function *chooseVersion(Function *baseline, std::type_identity_t<Function *> avx2,
                        std::type_identity_t<Function *> avx512) {
  const bool hasAvx2 = __builtin_cpu_supports("x86-64-v3");
  const bool hasAvx512 = __builtin_cpu_supports("x86-64-v4");
  return avx512 && hasAvx512 ? avx512 : avx2 && hasAvx2 ? avx2 : baseline;
}

} // namespace normrt::cpu

#define NORM_BEST_VERSION(name)                                                                    \
  chooseVersion(&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name))
