# `cmake --install`, in two components. A program that only runs models needs `runtime` alone.
# A wheel holds both, in the package's folder.
if(SKBUILD)
  # It cannot hold links.
  set(namelink NAMELINK_SKIP)
endif()
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed")
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Norm)

# One search path serves the build folder too. To make room for another, CMake would add an empty
# entry, and libraries would be loaded from whichever folder the user is in.
function(search_for_libraries target)
  list(TRANSFORM ARGN PREPEND $ORIGIN/ OUTPUT_VARIABLE folders)
  list(REMOVE_DUPLICATES folders)
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${folders}")
  if(NOT NORM_TOOLCHAIN)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()

# Installs the libraries, and exports each NormName as Norm::Name.
function(install_libraries component)
  foreach(target IN LISTS ARGN)
    string(REGEX REPLACE "^Norm" "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  endforeach()
  install(TARGETS ${ARGN} EXPORT ${component}
    ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${component}
    LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${component} ${namelink}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${component} NAMESPACE Norm:: FILE Norm-${component}.cmake
    DESTINATION ${package_folder} COMPONENT ${component})
endfunction()

search_for_libraries(NormRuntime normc nvidia)
install_libraries(runtime NormRuntime)
install(DIRECTORY include/NormRuntime TYPE INCLUDE COMPONENT runtime)
install(FILES LICENSE TYPE DOC COMPONENT runtime)

if(NOT SKBUILD)
  set(mlir_hint "\"${MLIR_DIR}\"")
endif()
configure_file(cmake/NormConfig.cmake.in cmake/NormConfig.cmake @ONLY)
write_basic_package_version_file(cmake/NormConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cmake/NormConfig.cmake
  ${PROJECT_BINARY_DIR}/cmake/NormConfigVersion.cmake DESTINATION ${package_folder} COMPONENT runtime)

if(NORM_COMPILER)
  install_libraries(compiler NormHeaders NormTarget NormDialect NormTransforms NormConversion
    NormPlugin)
  install(DIRECTORY include/NormDialect include/NormTarget ${PROJECT_BINARY_DIR}/include/NormDialect
    TYPE INCLUDE COMPONENT compiler
    FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)

  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  foreach(tool normc norm-opt)
    search_for_libraries(${tool} ../lib ../lib/normc ${libraries} ${libraries}/normc)
  endforeach()
  search_for_libraries(NormPlugin)
  install(TARGETS normc norm-opt COMPONENT compiler)
endif()

if(NORM_TOOLCHAIN)
  include(cmake/Bundle.cmake)
endif()
