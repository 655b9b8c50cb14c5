add_executable(norm-opt norm-opt.cpp)
target_link_libraries(norm-opt PRIVATE NormTransforms MLIRLinalgDialect MLIROptLib MLIRSCFDialect)
