// What nvcc declares and clang does not, so that clang-tidy can parse the kernels.
#pragma once

// NOLINTNEXTLINE(bugprone-reserved-identifier)
template <class T> __device__ void __stcs(T *pointer, T value);
