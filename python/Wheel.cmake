# What a wheel holds beside the Python sources and all that cmake/Install.cmake installs.
set(nvidia_folders cudnn cublas cuda_nvrtc cu13)
list(TRANSFORM nvidia_folders REPLACE ".+" "$ORIGIN/../../nvidia/\\0/lib")
set_property(TARGET NormRuntime APPEND PROPERTY INSTALL_RPATH ${nvidia_folders})
set_target_properties(NormPython PROPERTIES INSTALL_RPATH $ORIGIN/lib)
foreach(target NormRuntime NormPython normc norm-opt)
  # Unlike a RUNPATH, an RPATH also serves what the bundled libraries need in turn.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()

install(TARGETS NormPython LIBRARY DESTINATION . COMPONENT python)
if(NORM_TOOLCHAIN)
  bundle_licence(python nanobind ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)
endif()
