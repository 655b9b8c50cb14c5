# Analysis, Conversion/Host, Conversion/ToRuntime and Pipeline add to this library.
add_library(NormTransforms STATIC
  SetPrecision.cpp
  SetTarget.cpp
  Fusion/ConvolutionForms.cpp
  Fusion/Fuse.cpp
  Fusion/FuseConvolutions.cpp
  Fusion/FuseElementwise.cpp
  Fusion/FusedParts.cpp
  Fusion/FusionProblem.cpp
  Fusion/Int8Filter.cpp
  Fusion/Int8Layers.cpp
  Fusion/KeepInt8.cpp
  Layout/AssignLayouts.cpp
  Layout/LayoutProblem.cpp
  Layout/LayoutRewrite.cpp
  Layout/StripLayouts.cpp
  Memory/PlanMemory.cpp
  Recognize/ActivationSpellings.cpp
  Recognize/AffineFolding.cpp
  Recognize/ArithmeticSpellings.cpp
  Recognize/AttentionSpellings.cpp
  Recognize/Digits.cpp
  Recognize/FoldLinear.cpp
  Recognize/NormAlgebra.cpp
  Recognize/NormSpellings.cpp
  Recognize/Recognize.cpp
  Recognize/ResolveSizes.cpp
  Recognize/ShapeSpellings.cpp)
set_target_properties(NormTransforms PROPERTIES UNITY_BUILD ${NORM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(NormTransforms PUBLIC
  NormDialect MLIRArithToLLVM MLIRArithTransforms MLIRBufferizationDialect MLIRFuncDialect
  MLIRFuncToLLVM MLIRLLVMDialect MLIRMemRefDialect MLIRPass MLIRTransforms)
