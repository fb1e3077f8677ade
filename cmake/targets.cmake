# How the project declares its libraries and tests.

# What every target of ours is compiled with. Headers are included by their
# path from the project's root.
add_library(kcall_options INTERFACE)
target_include_directories(kcall_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(kcall_options INTERFACE
  -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
  -ffp-contract=off)

# kcall_library(name SOURCES ... [DEPS ...] [PRIVATE_DEPS ...])
# An internal static library.
function(kcall_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS;PRIVATE_DEPS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name}
    PUBLIC kcall_options ${ARG_DEPS} PRIVATE ${ARG_PRIVATE_DEPS})
  kcall_use_precompiled(${name} kcall_library_headers)
endfunction()

# kcall_export_c_api_only(target)
# Makes a shared library export `kcall_*` and nothing else.
function(kcall_export_c_api_only target)
  set(script ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# kcall_allow_older_systems(target)
# Keeps a binary that users get from needing glibc 2.36 or GCC 12's libstdc++.
function(kcall_allow_older_systems target)
  target_sources(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/support/older_systems.cc)
  target_link_options(${target} PRIVATE LINKER:--wrap=arc4random
    LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
endfunction()

# kcall_public_library(target name)
# Makes a shared library one that users link, as kcall::`name`.
function(kcall_public_library target name)
  kcall_export_c_api_only(${target})
  kcall_allow_older_systems(${target})
  add_library(kcall::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name} SOVERSION ${PROJECT_VERSION_MAJOR})
  # A wheel cannot hold links, so there the file itself has the SONAME.
  if(NOT KCALL_WHEEL)
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION})
  endif()
endfunction()

# kcall_test(name SOURCES ... [DEPS ...] [CUDA])
# A GoogleTest program. With CUDA it runs on the simulated driver, or on the
# machine's own if the project is configured with KCALL_TEST_ON_GPU.
option(KCALL_TEST_ON_GPU "Run the CUDA tests on the machine's own driver" OFF)
function(kcall_test name)
  cmake_parse_arguments(ARG "CUDA" "" "SOURCES;DEPS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE
    kcall_options GTest::gmock GTest::gtest_main ${ARG_DEPS})
  # Optimising test bodies costs more time than it saves.
  target_compile_options(${name} PRIVATE -O0)
  kcall_use_precompiled(${name} kcall_test_headers)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)
  add_test(NAME ${name} COMMAND ${name})
  if(ARG_CUDA)
    kcall_use_test_driver(${name})
  endif()
endfunction()

# kcall_use_test_driver(test)
function(kcall_use_test_driver test)
  if(NOT KCALL_TEST_ON_GPU)
    set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT_MODIFICATION
      LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/sim)
  endif()
endfunction()

# kcall_test_program(output source [kcompile's options...])
# Compiles a module into the current binary folder, with this build's kcompile,
# or with KCALL_TEST_KCOMPILE so that a sanitizer's build need not make one.
function(kcall_test_program output source)
  cmake_path(ABSOLUTE_PATH source)
  set(kcompile $<TARGET_FILE:kcompile>)
  if(KCALL_TEST_KCOMPILE)
    set(kcompile ${KCALL_TEST_KCOMPILE})
  endif()
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -E env KCALL_CACHE=off CUDA_HOME=${KCALL_CUDA_HOME}
            ${kcompile} ${source} -o ${output} ${ARGN}
    DEPENDS ${kcompile} ${source} VERBATIM)
endfunction()
