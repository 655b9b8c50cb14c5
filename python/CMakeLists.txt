find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
# In a wheel's build it is on CMake's path already.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind REQUIRED CONFIG)

set(package ${PROJECT_BINARY_DIR}/python/normc)
# With nanobind's back end in a package of its own, one module serves every Python from 3.10 on.
nanobind_add_module(NormPython BACKEND_MODULE nanobind_backend NB_SUPPRESS_WARNINGS NB_DOMAIN normc
  bindings/CtrlC.cpp
  bindings/Dlpack.cpp
  bindings/Handles.cpp
  bindings/Models.cpp
  bindings/Module.cpp
  bindings/Ops.cpp
  bindings/Scans.cpp
  bindings/System.cpp
  bindings/Volumes.cpp)
set_target_properties(NormPython PROPERTIES
  OUTPUT_NAME _runtime
  LIBRARY_OUTPUT_DIRECTORY ${package}
  UNITY_BUILD ${NORM_UNITY}
  UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(NormPython PRIVATE NORM_VERSION="${PROJECT_VERSION}")
target_link_libraries(NormPython PRIVATE NormRuntime)

if(SKBUILD)
  include(Wheel.cmake)
  return()
endif()

# Links make build/python hold the package as a wheel would, and show each edit at once.
function(link_into folder target)
  cmake_path(GET target FILENAME name)
  file(RELATIVE_PATH relative ${folder} ${target})
  file(CREATE_LINK ${relative} ${folder}/${name} SYMBOLIC)
endfunction()

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS normc/*.py normc/*.pyi normc/py.typed normc/*/__init__.py)
list(TRANSFORM modules REPLACE "(/python/normc/[^/]+)/__init__.py$" "\\1")
foreach(target IN LISTS modules CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  link_into(${package} ${target})
endforeach()
link_into(${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/_normc_commands.py)
file(CONFIGURE OUTPUT normc.dist-info/METADATA
  CONTENT "Metadata-Version: 2.1\nName: normc\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT normc.dist-info/entry_points.txt
  CONTENT "[torch_dynamo_backends]\nnormc = normc._torch.backend:backend\n")
foreach(command predict doctor)
  configure_file(launcher.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/normc-${command} @ONLY)
endforeach()
