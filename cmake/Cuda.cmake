# Which GPUs get machine code depends on the toolkit's version.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(choose_architectures ON)
endif()
enable_language(CUDA)
# FindCUDAToolkit would prefer one in CMAKE_PREFIX_PATH. Another version's links without complaint,
# and then fills cudaDeviceProp at other offsets than nvcc's headers read.
find_library(CUDA_cudart_static_LIBRARY cudart_static
  PATHS ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH)
# The grid's barrier_arrive is new in 12.2.
find_package(CUDAToolkit 12.2 REQUIRED)

if(choose_architectures)
  set(architectures 75-real 80-real 90)
  # PTX alone fails where the driver is older than the toolkit.
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPUs to build kernels for" FORCE)
endif()
