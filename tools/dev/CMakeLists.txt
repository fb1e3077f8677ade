if(KCALL_BUILD_PYTHON)
  cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
  configure_file(env.sh.in ${PROJECT_BINARY_DIR}/env.sh @ONLY)
endif()

if(KCALL_NEWEST_PYTHON)
  cmake_path(GET KCALL_NEWEST_PYTHON PARENT_PATH newest_python_folder)
  configure_file(env-newest.sh.in ${PROJECT_BINARY_DIR}/env-newest.sh @ONLY)
  set(settings -DKCALL_BUILD_DIR:PATH=${PROJECT_BINARY_DIR}
               -DPython_EXECUTABLE:FILEPATH=${KCALL_NEWEST_PYTHON})
  foreach(name CMAKE_CXX_COMPILER CMAKE_CXX_COMPILER_LAUNCHER
               CMAKE_MODULE_LINKER_FLAGS KCALL_DEPS_DIR KCALL_DLPACK_INCLUDE_DIR)
    list(APPEND settings "-D${name}:STRING=${${name}}")
  endforeach()
  include(ExternalProject)
  ExternalProject_Add(kcall_python_newest
    SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/newest
    BINARY_DIR ${PROJECT_BINARY_DIR}/newest
    CMAKE_CACHE_ARGS ${settings}
    DEPENDS kcall kcall_compiler
    BUILD_ALWAYS ON
    INSTALL_COMMAND "")
endif()

if(KCALL_BUILD_COMPILER AND KCALL_BUILD_TESTS AND NOT CMAKE_CROSSCOMPILING)
  add_executable(compile_with_configs compile_with_configs.cc)
  target_link_libraries(compile_with_configs PRIVATE kcall_options kcall_compile)
  set_target_properties(compile_with_configs PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)
endif()
