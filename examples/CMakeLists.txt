add_executable(example-instance-norm instance_norm.c)
set_target_properties(example-instance-norm PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(example-instance-norm PRIVATE -Wpedantic)
target_link_libraries(example-instance-norm PRIVATE NormRuntime)
