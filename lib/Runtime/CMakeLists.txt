find_package(OpenMP REQUIRED COMPONENTS CXX)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(NormRuntime SHARED
  Core/Backend.cpp
  Core/Error.cpp
  Core/Recipe.cpp
  Core/Tensor.cpp
  Core/WeightStore.cpp
  Models/Buffers.cpp
  Models/LibraryFile.cpp
  Models/Model.cpp
  Models/Plan.cpp
  Models/SharedLibrary.cpp
  Models/Workspace.cpp
  Api/Context.cpp
  Api/ContextApi.cpp
  Api/HostApi.cpp
  Api/ModelApi.cpp
  Api/OpApi.cpp
  Api/ScanApi.cpp
  Api/SystemApi.cpp
  Api/VolumeApi.cpp
  Ops/Attention.cpp
  Ops/Checks.cpp
  Ops/ComposedConvolution.cpp
  Ops/Concat.cpp
  Ops/Convert.cpp
  Ops/Convolution.cpp
  Ops/Elementwise.cpp
  Ops/Epilogue.cpp
  Ops/Indexing.cpp
  Ops/InstanceNorm.cpp
  Ops/Int8.cpp
  Ops/L2Normalize.cpp
  Ops/LayerNorm.cpp
  Ops/Matmul.cpp
  Ops/Ops.cpp
  Ops/Pad.cpp
  Ops/Reduce.cpp
  Ops/RoiPool.cpp
  Ops/Sample.cpp
  Ops/Slices.cpp
  Ops/StridedCopy.cpp
  CPU/Convolution/Direct.cpp
  CPU/Convolution/Integer.cpp
  CPU/Convolution/PackedFilter.cpp
  CPU/Convolution/Products.cpp
  CPU/Convolution/Tile.cpp
  CPU/Copy.cpp
  CPU/CpuBackend.cpp
  CPU/Elementwise.cpp
  CPU/HostMemory.cpp
  CPU/InstanceNorm.cpp
  CPU/L2Normalize.cpp
  CPU/LayerNorm.cpp
  CPU/Reduce.cpp
  CPU/RoiPool.cpp
  CPU/Sample.cpp
  CPU/Scan.cpp
  CPU/Simd.cpp
  CPU/Transpose.cpp
  CPU/Visits.cpp)
set_target_properties(NormRuntime PROPERTIES
  OUTPUT_NAME normrt
  SOVERSION 1
  CXX_VISIBILITY_PRESET hidden
  CUDA_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(NormRuntime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(NormRuntime SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(NormRuntime PRIVATE NormTarget OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
target_link_options(NormRuntime PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL
  LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
# OpenMP's threads outlive a run, and would crash if a host's dlclose unmapped their code.
target_link_options(NormRuntime PRIVATE LINKER:-z,nodelete)

if(NORM_ONEDNN)
  # oneDNN's own CMake package wants OpenCL's headers, which nothing here uses.
  find_library(ONEDNN_LIBRARY dnnl REQUIRED)
  target_sources(NormRuntime PRIVATE CPU/Convolution/Library.cpp CPU/Matmul.cpp)
  target_compile_definitions(NormRuntime PRIVATE NORM_WITH_ONEDNN)
  target_link_libraries(NormRuntime PRIVATE ${ONEDNN_LIBRARY})
endif()

if(NORM_WITH_CUDA)
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  target_sources(NormRuntime PRIVATE
    CUDA/Attention.cu
    CUDA/Check.cpp
    CUDA/CompiledArch.cu
    CUDA/Copy.cu
    CUDA/CudaBackend.cpp
    CUDA/Dependencies.cpp
    CUDA/DeviceScope.cpp
    CUDA/Digest.cu
    CUDA/Elementwise.cu
    CUDA/Extremes.cu
    CUDA/Formula.cu
    CUDA/Imitation.cpp
    CUDA/LayerNorm.cu
    CUDA/Matmul.cpp
    CUDA/Reduce.cu
    CUDA/RoiPool.cu
    CUDA/Sample.cu
    CUDA/Scan.cu
    CUDA/Transpose.cu
    CUDA/TuningCache.cpp
    CUDA/Visits.cu
    CUDA/Convolution/Contest.cpp
    CUDA/Convolution/Direct/Depthwise.cu
    CUDA/Convolution/Direct/Dispatch.cpp
    CUDA/Convolution/Direct/Pointwise.cu
    CUDA/Convolution/Families.cpp
    CUDA/Convolution/Fused/AddParts.cu
    CUDA/Convolution/Fused/Dispatch.cpp
    CUDA/Convolution/Fused/MergeStatistics.cu
    CUDA/Convolution/Fused/PackFilter.cu
    CUDA/Convolution/Fused/Warp/General.cu
    CUDA/Convolution/Fused/Warp/Int8.cu
    CUDA/Convolution/Fused/Warp/Lean.cu
    CUDA/Convolution/Library/ConvolutionProbe.cpp
    CUDA/Convolution/Library/Cudnn.cpp
    CUDA/Convolution/Library/EngineSearch.cpp
    CUDA/Convolution/Library/EngineTrial.cpp
    CUDA/Convolution/Standings.cpp
    CUDA/InstanceNorm/Dispatch.cpp
    CUDA/InstanceNorm/Estimate.cpp
    CUDA/InstanceNorm/Resident.cu
    CUDA/InstanceNorm/Rows.cu
    CUDA/InstanceNorm/ShortApply.cu
    CUDA/InstanceNorm/Split.cu
    CUDA/L2Normalize/Columns.cu
    CUDA/L2Normalize/Dispatch.cpp
    CUDA/L2Normalize/LongRows.cu
    CUDA/L2Normalize/ShortRows.cu)
  target_compile_definitions(NormRuntime PRIVATE NORM_WITH_CUDA)
  set_property(SOURCE CUDA/Convolution/Contest.cpp
    PROPERTY COMPILE_DEFINITIONS NORM_VERSION="${PROJECT_VERSION}")
  target_include_directories(NormRuntime SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  # wgmma exists on sm_90 alone.
  add_library(NormHopper OBJECT
    CUDA/Convolution/Fused/Warpgroup/General.cu
    CUDA/Convolution/Fused/Warpgroup/Int8.cu
    CUDA/Convolution/Fused/Warpgroup/Lean.cu)
  set_target_properties(NormHopper PROPERTIES CUDA_ARCHITECTURES 90a-real CUDA_VISIBILITY_PRESET hidden)
  target_include_directories(NormHopper PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(NormHopper PRIVATE NormTarget)
  target_link_libraries(NormRuntime PRIVATE NormHopper)
  # With the static CUDA runtime, and cuDNN and cuBLAS loaded on demand, it loads without a driver.
  target_link_libraries(NormRuntime PRIVATE CUDA::cudart_static)
endif()
