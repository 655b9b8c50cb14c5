find_package(CLI11 REQUIRED CONFIG)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)

add_executable(normc
  Array.cpp
  Check.cpp
  CheckReport.cpp
  Commands.cpp
  Device.cpp
  Jpeg.cpp
  Npy.cpp
  NpyReader.cpp
  Pictures.cpp
  Png.cpp
  Ports.cpp
  Report.cpp
  normc.cpp)
set_target_properties(normc PROPERTIES UNITY_BUILD ${NORM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(normc PRIVATE NORM_VERSION="${PROJECT_VERSION}")
# The cache knows the compiler by this.
target_link_options(normc PRIVATE LINKER:--build-id=sha1)
target_link_libraries(normc PRIVATE NormCompiler NormRuntime CLI11::CLI11
  ${EXIF_LIBRARY} JPEG::JPEG PNG::PNG)
