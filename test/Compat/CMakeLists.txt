add_library(ForgedModel MODULE ForgedModel.c)
target_include_directories(ForgedModel PRIVATE ${PROJECT_SOURCE_DIR}/include)

add_runtime_test(compat-tests AbiTest.cpp LibraryTest.cpp)
add_dependencies(compat-tests ForgedModel)
target_compile_definitions(compat-tests PRIVATE NORM_FORGED_MODEL="$<TARGET_FILE:ForgedModel>")
target_link_options(compat-tests PRIVATE LINKER:--export-dynamic-symbol=forgeLibrary)
