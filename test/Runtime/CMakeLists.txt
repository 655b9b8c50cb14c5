find_package(GTest REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# The loops over elements. They keep the build type's optimisation.
add_library(RuntimeTestOracle OBJECT Comparison.cpp Random.cpp Reference.cpp Storage.cpp)
target_link_libraries(RuntimeTestOracle PUBLIC NormRuntime PRIVATE OpenMP::OpenMP_CXX)

add_library(RuntimeTestHarness STATIC Cases.cpp FrozenModel.cpp Harness.cpp)
target_include_directories(RuntimeTestHarness PUBLIC .)
target_link_libraries(RuntimeTestHarness
  PUBLIC NormRuntime GTest::gtest_main ${CMAKE_DL_LIBS} PRIVATE RuntimeTestOracle)
# Optimising tables of cases takes far longer than it saves.
target_compile_options(RuntimeTestHarness PUBLIC -O0)
if(NORM_WITH_CUDA)
  target_compile_definitions(RuntimeTestHarness PUBLIC NORM_WITH_CUDA)
  target_link_libraries(RuntimeTestHarness PUBLIC CUDA::cudart_static)
endif()

# They read their fixtures from the repository's root.
function(add_runtime_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE RuntimeTestHarness)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${NORM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT NORM_CACHE_DIR=${PROJECT_BINARY_DIR}/test/cache)
endfunction()

add_runtime_test(runtime-tests
  FusedLayer.cpp
  ArgumentTest.cpp
  ConcatTest.cpp
  ConvertTest.cpp
  ConvolutionTest.cpp
  CpuConvolutionTest.cpp
  CudnnEngineTest.cpp
  DigestTest.cpp
  DirectConvolutionTest.cpp
  ElementwiseTest.cpp
  FusedConvolutionTest.cpp
  FormulaTest.cpp
  GeneralConvolutionTest.cpp
  IndexingTest.cpp
  InstanceNormTest.cpp
  Int8Test.cpp
  L2NormalizeTest.cpp
  MatmulTest.cpp
  NormHalvesTest.cpp
  OpenMpTest.cpp
  OracleTest.cpp
  PadTest.cpp
  PoolTest.cpp
  ReduceTest.cpp
  ResizeTest.cpp
  RoiPoolTest.cpp
  ScanTest.cpp
  SliceTest.cpp
  SoftmaxTest.cpp
  StridedCopyTest.cpp
  TilingTest.cpp
  TransformerTest.cpp
  VolumeTest.cpp
  ${PROJECT_SOURCE_DIR}/lib/Runtime/CUDA/Convolution/Library/ConvolutionProbe.cpp)
# For the parts of the CUDA back end that run on the host.
target_include_directories(runtime-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(runtime-tests PRIVATE NormTarget OpenMP::OpenMP_CXX)

# AVX2's convolutions are those that rely most on the size of the team.
foreach(limit OMP_THREAD_LIMIT=1 OMP_THREAD_LIMIT=3 OMP_DYNAMIC=true)
  add_test(NAME ${limit} COMMAND runtime-tests --gtest_filter=OpenMp.*)
  set_tests_properties(${limit} PROPERTIES
    ENVIRONMENT "${limit};OMP_NUM_THREADS=16;OMP_WAIT_POLICY=passive;ONEDNN_MAX_CPU_ISA=AVX2")
endforeach()

# With AVX2 alone, a wide padding takes another way.
add_test(NAME avx2-convolutions COMMAND runtime-tests --gtest_filter=Convolution.*cpu:Int8Convolution.*cpu)
set_tests_properties(avx2-convolutions PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)

# The parts behind the C API, from the runtime's own objects.
add_executable(internal-tests EpilogueTest.cpp HostMemoryTest.cpp $<TARGET_OBJECTS:NormRuntime>)
target_include_directories(internal-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
get_target_property(runtime_libraries NormRuntime LINK_LIBRARIES)
target_link_libraries(internal-tests PRIVATE ${runtime_libraries} GTest::gtest_main)
target_compile_options(internal-tests PRIVATE -O0)
set_target_properties(internal-tests PROPERTIES UNITY_BUILD ${NORM_UNITY})
add_test(NAME internal-tests COMMAND internal-tests)

if(NORM_WITH_CUDA)
  target_sources(internal-tests PRIVATE ConvolutionFamiliesTest.cpp TuningTest.cpp)
  target_sources(runtime-tests PRIVATE ContestTest.cpp StreamTest.cpp)
endif()

# The frozen model has convolutions.
if(NORM_ONEDNN)
  target_compile_definitions(RuntimeTestHarness PUBLIC NORM_WITH_ONEDNN)
  add_runtime_test(model-tests MemoryTest.cpp ThreadTest.cpp)
  # A program of its own, because it replaces the allocator.
  add_runtime_test(entry-point-tests
    AllocationTest.cpp EntryPointTest.cpp EntryPoints.cpp FailingAllocator.cpp)
endif()
