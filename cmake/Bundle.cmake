# The toolchain's libraries are installed with what needs them, since no system has those versions.
# They have a folder of their own, so that they hide nothing of the system's in /usr/local.
set(bundle_folder ${CMAKE_INSTALL_LIBDIR}/normc)
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(CREATE_LINK ${NORM_TOOLCHAIN}/lib ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/normc SYMBOLIC)
file(CREATE_LINK ${NORM_TOOLCHAIN}/gpu/lib ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/nvidia SYMBOLIC)

if(SKBUILD)
  set(licence_folder ${SKBUILD_METADATA_DIR}/licenses/third-party)
else()
  set(licence_folder ${CMAKE_INSTALL_DOCDIR}/third-party)
endif()

# A wheel cannot hold links, so each is stored once, under the name that is asked for.
function(bundle_libraries component)
  foreach(name IN LISTS ARGN)
    file(REAL_PATH ${NORM_TOOLCHAIN}/lib/${name} library)
    install(PROGRAMS ${library} DESTINATION ${bundle_folder} RENAME ${name} COMPONENT ${component})
  endforeach()
endfunction()

# For what is bundled or linked statically. The paths are patterns, from the toolchain's folder.
function(bundle_licence component name)
  list(TRANSFORM ARGN PREPEND ${NORM_TOOLCHAIN}/ REGEX "^[^/]" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE notices ${patterns})
  if(NOT notices)
    message(FATAL_ERROR "The licence of ${name} is not at ${patterns}")
  endif()
  install(FILES ${notices} DESTINATION ${licence_folder}/${name} COMPONENT ${component})
endfunction()

function(bundle_package_licences component)
  foreach(package IN LISTS ARGN)
    bundle_licence(${component} ${package} licences/${package}/*)
  endforeach()
endfunction()

bundle_libraries(runtime libgomp.so.1)
bundle_package_licences(runtime libhwy xxhash)
bundle_licence(runtime gcc licences/gcc/* share/licenses/gcc/*)
install(FILES toolchain/SOURCES.txt DESTINATION ${licence_folder} COMPONENT runtime)
if(NORM_ONEDNN)
  bundle_libraries(runtime libdnnl.so.2)
  bundle_licence(runtime onednn share/doc/onednn/*)
endif()
if(NORM_WITH_CUDA)
  bundle_package_licences(runtime cuda-cudart-static)
endif()

if(NORM_COMPILER)
  bundle_libraries(compiler
    libexif.so.12 libjpeg.so.8 libpng16.so.16 libprotobuf-lite.so.30 libzstd.so.1)
  bundle_package_licences(compiler
    cli11 libexif libjpeg-turbo libpng libprotobuf lld llvmdev mlir zstd)
  bundle_licence(compiler onnx share/onnx/onnx-*.dist-info/LICENSE)
endif()
