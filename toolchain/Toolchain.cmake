# For cmake --toolchain: installs the pinned compilers and libraries, and builds with those alone.
# What they build runs on any Linux with glibc 2.28.
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/install
  OUTPUT_VARIABLE NORM_TOOLCHAIN OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# Modules and conda set these, and would tie a wheel to this machine. Use CMAKE_CXX_FLAGS instead.
foreach(variable CFLAGS CXXFLAGS CUDAFLAGS CUDAHOSTCXX LDFLAGS)
  unset(ENV{${variable}})
endforeach()

set(CMAKE_C_COMPILER ${NORM_TOOLCHAIN}/bin/gcc CACHE FILEPATH "")
set(CMAKE_CXX_COMPILER ${NORM_TOOLCHAIN}/bin/g++ CACHE FILEPATH "")
set(CMAKE_CUDA_COMPILER ${NORM_TOOLCHAIN}/bin/nvcc CACHE FILEPATH "")
set(CMAKE_CUDA_HOST_COMPILER ${NORM_TOOLCHAIN}/bin/g++ CACHE FILEPATH "")
set(NORM_LLVM_ROOT ${NORM_TOOLCHAIN} CACHE PATH "")

list(PREPEND CMAKE_PREFIX_PATH ${NORM_TOOLCHAIN} ${NORM_TOOLCHAIN}/x86_64-conda-linux-gnu/sysroot/usr)
list(PREPEND CMAKE_INCLUDE_PATH ${NORM_TOOLCHAIN}/share/onnx)
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${NORM_TOOLCHAIN}/include)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${NORM_TOOLCHAIN}/include)
set(CMAKE_BUILD_RPATH ${NORM_TOOLCHAIN}/lib)

# Ahead of libgcc_s, whose conversions of f16 are too new for many systems.
set(CMAKE_CXX_STANDARD_LIBRARIES -lgcc)
set(portable "-B${NORM_TOOLCHAIN}/portable -L${NORM_TOOLCHAIN}/portable")
string(APPEND portable " -Wl,--exclude-libs,libstdc++-new.a,--enable-new-dtags")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${portable})
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${portable})
# GoogleTest needs the newer libstdc++ that it finds when it runs.
set(CMAKE_EXE_LINKER_FLAGS_INIT "${portable} -Wl,--allow-shlib-undefined")

# The module is for the stable ABI, so the Python that will load it need not have its headers.
file(GLOB Python_INCLUDE_DIR ${NORM_TOOLCHAIN}/include/python3.*)
if(SKBUILD)
  set(Python_EXECUTABLE ${NORM_TOOLCHAIN}/bin/python)
endif()
