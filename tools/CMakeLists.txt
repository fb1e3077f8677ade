if(KCALL_BUILD_PYTHON)
  cmake_path(GET KCALL_CUDA_INCLUDE_DIR PARENT_PATH cuda_home)
  cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
  configure_file(env.sh.in ${PROJECT_BINARY_DIR}/env.sh @ONLY)
endif()

if(KCALL_BUILD_COMPILER)
  add_executable(kcompile kcompile.cc)
  target_link_libraries(kcompile PRIVATE kcall kcall_compile)
  # Relocating LLVM's tables would be most of the time that it takes to start.
  target_link_options(kcompile PRIVATE -no-pie)
endif()
