# A compiler that uses the installed passes. See docs/embedding.md.
cmake_minimum_required(VERSION 3.25)
project(TinyCompiler LANGUAGES C CXX)

# It links MLIR's shared library, so Norm's targets must not bring MLIR's archives.
set(MLIR_LINK_MLIR_DYLIB ON)
find_package(Norm 0.1 REQUIRED COMPONENTS Compiler)

add_executable(tiny-compiler TinyCompiler.cpp)
target_link_libraries(tiny-compiler PRIVATE Norm::Transforms MLIR LLVM)
