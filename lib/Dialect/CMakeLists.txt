add_library(NormDialect STATIC
  Attributes.cpp
  Constants.cpp
  ConversionOps.cpp
  CostModel.cpp
  ElementwiseOps.cpp
  FormulaBuilder.cpp
  FormulaOp.cpp
  FusedConvolutionBytecode.cpp
  FusedConvolutionOp.cpp
  FusedConvolutionSyntax.cpp
  IndexingOps.cpp
  Int8Ops.cpp
  Layout.cpp
  MatmulOp.cpp
  NormDialect.cpp
  NormalizationOps.cpp
  OpSupport.cpp
  ReductionOps.cpp
  RegionOps.cpp
  ShapeOps.cpp
  Size.cpp
  StridedOps.cpp
  TargetAttr.cpp
  TransformerOps.cpp
  WindowOps.cpp)
set_target_properties(NormDialect PROPERTIES UNITY_BUILD ${NORM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(NormDialect PUBLIC
  NormHeaders NormTarget
  MLIRArithDialect MLIRControlFlowDialect MLIRDialectUtils MLIRIR MLIRQuantDialect MLIRTensorDialect)
