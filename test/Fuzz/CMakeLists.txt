# Without NORM_FUZZ these are never built, and are only listed for clang-tidy.
add_library(OnnxFuzzer OBJECT EXCLUDE_FROM_ALL OnnxFuzzer.cpp OnnxMutator.cpp)
set_target_properties(OnnxFuzzer PROPERTIES UNITY_BUILD ${NORM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(OnnxFuzzer PUBLIC NormImport OnnxSchema)

add_library(NpyFuzzer OBJECT EXCLUDE_FROM_ALL NpyFuzzer.cpp)
target_include_directories(NpyFuzzer PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(NpyFuzzer PUBLIC NormHeaders LLVMSupport)

if(NORM_FUZZ)
  add_executable(fuzz-onnx)
  target_link_libraries(fuzz-onnx PRIVATE OnnxFuzzer -fsanitize=fuzzer)
  add_executable(fuzz-npy ${PROJECT_SOURCE_DIR}/tools/normc/NpyReader.cpp)
  target_link_libraries(fuzz-npy PRIVATE NpyFuzzer -fsanitize=fuzzer)
endif()
