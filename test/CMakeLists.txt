add_subdirectory(Runtime)
if(NORM_ONEDNN)
  add_subdirectory(Compat)
endif()

if(NORM_COMPILER)
  add_subdirectory(Fuzz)
  add_subdirectory(Unit)

  find_program(NORM_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
  configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
  add_test(NAME lit COMMAND ${NORM_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME op-reference COMMAND ${NORM_CHECK_OP_REFERENCE})
endif()
