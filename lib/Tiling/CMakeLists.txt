add_library(NormTiling STATIC ConvolutionTiling.cpp ConvolutionTimes.cpp)
target_include_directories(NormTiling PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/..>)
