find_program(PROTOC protoc REQUIRED)
find_file(ONNX_SCHEMA onnx/onnx.proto REQUIRED)
find_library(PROTOBUF_LITE_LIBRARY protobuf-lite REQUIRED)

# Only ONNX's schema is used. Its checker and shape inference misread opsets newer than their own.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
cmake_path(GET ONNX_SCHEMA PARENT_PATH schema_folder)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/onnx.pb.cc ${generated}/onnx.pb.h
  COMMAND ${PROTOC} -I${schema_folder} --cpp_out=lite:${generated} ${ONNX_SCHEMA}
  DEPENDS ${ONNX_SCHEMA})
add_library(OnnxSchema STATIC ${generated}/onnx.pb.cc)
target_include_directories(OnnxSchema SYSTEM PUBLIC ${generated})
target_link_libraries(OnnxSchema PUBLIC ${PROTOBUF_LITE_LIBRARY})

add_library(NormImport STATIC
  ActivationRules.cpp
  AttentionRules.cpp
  ComparisonRules.cpp
  ControlFlowRules.cpp
  EinsumRules.cpp
  ElementwiseRules.cpp
  FusedRules.cpp
  GatheringRules.cpp
  GraphImporter.cpp
  HostArithmetic.cpp
  HostRules.cpp
  HostTensor.cpp
  Import.cpp
  Inlining.cpp
  Integers.cpp
  L2Rules.cpp
  LayerNormRules.cpp
  MatmulRules.cpp
  Node.cpp
  NormalizationRules.cpp
  Picking.cpp
  QuantizationRules.cpp
  QuantizedOpRules.cpp
  RearrangingRules.cpp
  ReductionRules.cpp
  RegionRules.cpp
  Resampling.cpp
  ResizeRules.cpp
  Rules.cpp
  ScatteringRules.cpp
  Schedule.cpp
  ShapeRules.cpp
  StridedRules.cpp
  TensorReader.cpp
  WindowRules.cpp)
set_target_properties(NormImport PROPERTIES UNITY_BUILD ${NORM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(NormImport PUBLIC NormDialect MLIRFuncDialect PRIVATE OnnxSchema)

add_executable(onnx-op-table OpTable.cpp)
target_link_libraries(onnx-op-table PRIVATE NormImport OnnxSchema)
add_custom_target(update-onnx-ops
  COMMAND onnx-op-table > ${PROJECT_SOURCE_DIR}/docs/onnx-ops.md VERBATIM)
