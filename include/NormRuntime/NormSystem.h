/* Which of NVIDIA's libraries the runtime finds on this machine. Asking needs no GPU. */
#ifndef NORM_RUNTIME_NORMSYSTEM_H
#define NORM_RUNTIME_NORMSYSTEM_H

#include "NormRuntime/NormRuntime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t NormDependency;
enum {
  /* It is linked into this runtime, and so has no path. Without CUDA its versions are zero. */
  NORM_DEPENDENCY_CUDA_RUNTIME = 0,
  NORM_DEPENDENCY_DRIVER = 1,
  NORM_DEPENDENCY_CUDNN = 2,
  NORM_DEPENDENCY_CUBLAS = 3,
};

typedef struct NormDependencyInfo {
  /* 10000 * major + 100 * minor + patch. Zero for the driver, whose library does not tell it. */
  int32_t version;
  /* 1000 * major + 10 * minor, of the CUDA that it was built for, or that the driver supports. */
  int32_t cudaVersion;
  /* Valid until the process ends. */
  const char *path;
} NormDependencyInfo;

/* Loads the library as an op would. Gives NORM_UNAVAILABLE if it cannot. */
NORM_API NormStatus normFindDependency(NormDependency dependency, NormDependencyInfo *info);

#ifdef __cplusplus
}
#endif

#endif
