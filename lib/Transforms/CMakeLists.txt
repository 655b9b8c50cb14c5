add_library(NormTransforms STATIC
  AssignLayouts.cpp
  Description.cpp
  ExportLibrary.cpp
  FactorGraph.cpp
  Fuse.cpp
  LayoutProblem.cpp
  LayoutRewrite.cpp
  LibraryTables.cpp
  LowerToRuntime.cpp
  Pipeline.cpp
  PlanMemory.cpp
  Recognize.cpp
  ResolveSizes.cpp
  SetPrecision.cpp
  StripLayouts.cpp)
set_target_properties(NormTransforms PROPERTIES UNITY_BUILD ${NORM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(NormTransforms PUBLIC
  NormDialect MLIRArithToLLVM MLIRArithTransforms MLIRFuncDialect MLIRFuncToLLVM MLIRLLVMDialect
  MLIRPass MLIRTransforms)
