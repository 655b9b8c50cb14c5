#pragma once

#include "CUDA/Check.h"
#include "CUDA/DeviceScope.h"
#include "CUDA/Imitation.h"
#include "Core/Backend.h"

#include <type_traits>

namespace normrt::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kBlockSize = 256;

struct LaunchShape {
  int64_t blocks;
  int threads = kBlockSize;
  size_t sharedBytes = 0;
  /// A cluster or a cooperative launch.
  cudaLaunchAttribute attribute{};
  /// Lets the launch overlap the end of the kernel before it. Then every thread must call
  /// awaitEarlierKernels() before it touches memory that may change.
  bool startsEarly = false;

  LaunchShape early() const { return {blocks, threads, sharedBytes, attribute, true}; }
};

__device__ __forceinline__ void awaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Without this the next kernel starts when this one's blocks have ended.
__device__ __forceinline__ void letNextKernelStart() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Whether the code that this device runs has the wait in it.
template <class... Parameters> bool canStartEarly(void (*kernel)(Parameters...)) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "describe a kernel");
  return attributes.ptxVersion >= 90;
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), LaunchShape shape, void *stream,
            const Arguments &...arguments) {
  if (shape.blocks > INT32_MAX)
    fail(NORM_UNSUPPORTED, "the tensor needs ", shape.blocks, " blocks, more than CUDA launches");
  cudaLaunchAttribute attributes[2]{shape.attribute};
  unsigned count = shape.attribute.id == cudaLaunchAttributeIgnore ? 0 : 1;
  if (shape.startsEarly && canStartEarly(kernel)) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{dim3(shape.blocks), dim3(shape.threads),
                                  shape.sharedBytes,  static_cast<cudaStream_t>(stream),
                                  attributes,         count};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

/// Allows all that the device has: plans share the kernel, so none may lower its limit.
template <class... Parameters> void allowLargeSharedMemory(void (*kernel)(Parameters...)) {
  int bytes = 0;
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, currentDevice()),
        "describe the device");
  normtarget::Gpu limits{};
  limits.sharedPerBlock = bytes;
  bytes = int(imitateAsEnvironmentAsks(limits).sharedPerBlock);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "give a kernel its shared memory");
}

template <int Value> using Int = std::integral_constant<int, Value>;

/// Calls `body` with the one of `First, Rest...` that equals `value`, as a type. On the host any
/// other value is an error. A trap would make kernels spill registers, so there a list must be tied
/// by a static_assert to what the op accepts.
#pragma nv_exec_check_disable
template <int First, int... Rest, class Body>
NORM_HOST_DEVICE auto withConstant(int64_t value, Body body) {
  if constexpr (sizeof...(Rest) > 0) {
    if (value != First)
      return withConstant<Rest...>(value, body);
  }
#ifndef __CUDA_ARCH__
  if (value != First)
    fail(NORM_UNSUPPORTED, "no CUDA kernel was compiled for the kind, type or size ", value);
#endif
  return body(Int<First>());
}

template <class Body> NORM_HOST_DEVICE auto withType(NormType type, Body body) {
  static_assert(kLastType == NORM_BOOL, "integers never get here; list a new real type");
  return withConstant<NORM_F16, NORM_BF16, NORM_I8, NORM_F32>(type, body);
}

template <class Body> auto withFloatType(NormType type, Body body) {
  return withConstant<NORM_F16, NORM_BF16, NORM_F32>(type, body);
}

} // namespace normrt::cuda
