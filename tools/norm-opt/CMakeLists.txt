add_executable(norm-opt norm-opt.cpp)
target_link_libraries(norm-opt PRIVATE NormConversion MLIRLinalgDialect MLIROptLib MLIRSCFDialect
  MLIRAffineDialect MLIRControlFlowDialect MLIRMathDialect MLIRVectorDialect)
