# Finds MLIR 22 and lld, and links them statically, so that the tools need no LLVM where they run.
set(NORM_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM, MLIR and lld 22 are installed")
find_package(MLIR REQUIRED CONFIG HINTS ${NORM_LLVM_ROOT}/lib/cmake/mlir)
find_package(LLD REQUIRED CONFIG HINTS ${NORM_LLVM_ROOT}/lib/cmake/lld)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "normc needs MLIR 22, but found ${LLVM_PACKAGE_VERSION}")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# The static archives name the shared libLLVM as their dependency.
llvm_map_components_to_libnames(NORM_LLVM_LIBRARIES
  X86CodeGen X86AsmParser Passes IRReader BitWriter FrontendOpenMP InterfaceStub LTO DTLTO Option)
foreach(target IN LISTS MLIR_EXPORTED_TARGETS ITEMS lldCommon lldELF)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(TRANSFORM libraries REPLACE "^LLVM$" "${NORM_LLVM_LIBRARIES}")
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endforeach()

add_library(NormHeaders INTERFACE)
target_compile_features(NormHeaders INTERFACE cxx_std_17)
# None of the rest reaches a project that uses an installed copy.
target_include_directories(NormHeaders INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/lib>")
target_include_directories(NormHeaders SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${MLIR_INCLUDE_DIRS};${PROJECT_BINARY_DIR}/include>")
target_compile_options(NormHeaders INTERFACE
  "$<BUILD_INTERFACE:-Wno-unused-parameter;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>>")
target_link_options(NormHeaders INTERFACE
  "$<BUILD_INTERFACE:-B${LLVM_TOOLS_BINARY_DIR};-fuse-ld=lld;LINKER:--gc-sections;LINKER:--as-needed>")
add_dependencies(NormHeaders NormGenerated)
