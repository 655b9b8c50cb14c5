# Instruments the runtime and its tests. Such a build runs once, so it is set up to compile quickly.
set(programs runtime-tests model-tests entry-point-tests compat-tests)
foreach(target NormRuntime ${programs})
  target_link_options(${target} PRIVATE -fsanitize=${NORM_SANITIZE})
endforeach()

# ASan guards the buffers of a test that is only linked with it. TSan must see its atomics.
set(instrumented NormRuntime)
if(NORM_SANITIZE MATCHES thread)
  list(APPEND instrumented RuntimeTestHarness ${programs})
endif()
foreach(target ${instrumented})
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${NORM_SANITIZE};-fno-sanitize-recover=all;-O0;-g1>")
endforeach()
target_compile_options(RuntimeTestOracle PRIVATE -O1)

set_target_properties(NormRuntime RuntimeTestOracle RuntimeTestHarness PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Highway includes this file again for each instruction set.
set_source_files_properties(lib/Runtime/CPU/Simd.cpp TARGET_DIRECTORY NormRuntime PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
