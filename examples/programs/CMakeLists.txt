# Programs that use an installed runtime, and no MLIR. See docs/embedding.md.
cmake_minimum_required(VERSION 3.25)
project(NormPrograms LANGUAGES C CXX)

find_package(Norm 0.1 REQUIRED COMPONENTS Runtime)

add_executable(run-model run_model.c)
target_link_libraries(run-model PRIVATE Norm::Runtime)

find_package(CUDAToolkit)
if(CUDAToolkit_FOUND)
  add_executable(kernel-on-stream kernel_on_stream.cpp)
  target_compile_features(kernel-on-stream PRIVATE cxx_std_20)
  target_link_libraries(kernel-on-stream PRIVATE Norm::Runtime CUDA::cudart_static)
else()
  message(STATUS "There is no CUDA toolkit, so kernel-on-stream is left out")
endif()
