add_subdirectory(sim)
if(KCALL_BUILD_COMPILER)
  add_subdirectory(compiler)
endif()
