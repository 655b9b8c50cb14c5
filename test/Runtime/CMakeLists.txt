find_package(GTest REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# The loops over elements. They keep the build type's optimisation.
add_library(RuntimeTestOracle OBJECT Comparison.cpp Random.cpp Reference.cpp Storage.cpp)
target_link_libraries(RuntimeTestOracle PUBLIC NormRuntime PRIVATE OpenMP::OpenMP_CXX)

add_executable(runtime-tests
  Cases.cpp
  FusedLayer.cpp
  Harness.cpp
  ArgumentTest.cpp
  ConcatTest.cpp
  ConvertTest.cpp
  ConvolutionTest.cpp
  DirectConvolutionTest.cpp
  ElementwiseTest.cpp
  FusedConvolutionTest.cpp
  InstanceNormTest.cpp
  L2NormalizeTest.cpp
  MatmulTest.cpp
  NormHalvesTest.cpp
  OracleTest.cpp
  PadTest.cpp
  PoolTest.cpp
  ReduceTest.cpp
  ResizeTest.cpp
  RoiPoolTest.cpp
  ScanTest.cpp
  SliceTest.cpp
  SoftmaxTest.cpp
  StridedCopyTest.cpp)
target_link_libraries(runtime-tests PRIVATE RuntimeTestOracle GTest::gtest_main ${CMAKE_DL_LIBS})
# For the list of the fused convolution's variants.
target_include_directories(runtime-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib)
# Optimising tables of cases takes far longer than it saves.
target_compile_options(runtime-tests PRIVATE -O0)

if(NORM_ONEDNN)
  target_compile_definitions(runtime-tests PRIVATE NORM_WITH_ONEDNN)
endif()
if(NORM_WITH_CUDA)
  target_sources(runtime-tests PRIVATE StreamTest.cpp)
  target_compile_definitions(runtime-tests PRIVATE NORM_WITH_CUDA)
  target_link_libraries(runtime-tests PRIVATE CUDA::cudart_static)
endif()

add_test(NAME runtime-tests COMMAND runtime-tests)
set_tests_properties(runtime-tests PROPERTIES
  ENVIRONMENT NORM_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
