include_directories(SYSTEM ${MLIR_INCLUDE_DIRS} ${CMAKE_CURRENT_BINARY_DIR})
set(LLVM_TARGET_DEFINITIONS LoweringInterface.td)
mlir_tablegen(LoweringInterface.h.inc -gen-op-interface-decls)
mlir_tablegen(LoweringInterface.cpp.inc -gen-op-interface-defs)
add_public_tablegen_target(NormLoweringGenerated)
add_dependencies(NormGenerated NormLoweringGenerated)

add_library(NormConversion STATIC
  Emitter.cpp
  Functions.cpp
  LowerElementwise.cpp
  LowerIndexing.cpp
  LowerInt8.cpp
  LowerNormalization.cpp
  LowerReductions.cpp
  LowerSampling.cpp
  LowerShapes.cpp
  LowerWindows.cpp
  Lowering.cpp
  NormToLinalg.cpp
  Passes.cpp
  PhysicalTensors.cpp
  Scalar.cpp
  SizeAssertions.cpp
  TosaToLinalg.cpp
  Raise/Arithmetic.cpp
  Raise/Assembly.cpp
  Raise/Body.cpp
  Raise/Lanes.cpp
  Raise/LinalgToNorm.cpp
  Raise/Payoff.cpp
  Raise/Products.cpp
  Raise/Raiser.cpp
  Raise/Reading.cpp
  Raise/Reshapes.cpp
  Raise/Slices.cpp
  Raise/Structured.cpp
  Raise/Table.cpp
  Raise/Windows.cpp)
set_target_properties(NormConversion PROPERTIES UNITY_BUILD ${NORM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(NormConversion PUBLIC
  NormTransforms MLIRAffineUtils MLIRLinalgDialect MLIRMathDialect MLIRSCFDialect
  MLIRTosaToArith MLIRTosaToLinalg MLIRTosaToTensor MLIRTosaTransforms)
