add_library(NormTiling STATIC ConvolutionTiling.cpp ConvolutionTimes.cpp)
set_target_properties(NormTiling PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(NormTiling PUBLIC ..)
