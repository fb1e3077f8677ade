# kcall_add_kernel(target module
#                  [TARGETS names...] [NAME name] [ENTRY function] [FAST_MATH])
#
# Compiles the StableHLO `module` during the build, and adds the result to
# `target`, whose sources can then include "name.kx.h" for name_bytes and
# name_size. docs/install.md has the details.

cmake_policy(PUSH)
cmake_policy(VERSION 3.20...3.25)

function(kcall_add_kernel target module)
  cmake_parse_arguments(PARSE_ARGV 2 arg "FAST_MATH" "ENTRY;NAME" "TARGETS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR
      "kcall_add_kernel: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR
      "kcall_add_kernel: ${arg_KEYWORDS_MISSING_VALUES} needs a value")
  elseif(NOT TARGET "${target}")
    message(FATAL_ERROR "kcall_add_kernel: there is no target '${target}'. "
                        "Call add_executable or add_library first.")
  endif()
  cmake_path(ABSOLUTE_PATH module NORMALIZE)

  if(NOT DEFINED arg_NAME)
    cmake_path(GET module STEM LAST_ONLY stem)
    string(MAKE_C_IDENTIFIER "${stem}" arg_NAME)
  elseif(NOT arg_NAME MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR
      "kcall_add_kernel: the NAME '${arg_NAME}' is not a C identifier")
  endif()
  set(step ${target}.${arg_NAME}.kx)
  if(TARGET ${step})
    message(FATAL_ERROR "kcall_add_kernel: ${target} already has a kernel "
                        "called ${arg_NAME}. Give ${module} another NAME.")
  endif()

  # A kcall without the compiler, or for another machine, uses the one on PATH.
  if(TARGET kcall::kcompile AND NOT CMAKE_CROSSCOMPILING)
    set(kcompile $<TARGET_FILE:kcall::kcompile>)
  else()
    find_program(KCALL_KCOMPILE kcompile NO_CMAKE_FIND_ROOT_PATH)
    if(NOT KCALL_KCOMPILE)
      message(FATAL_ERROR "kcall_add_kernel needs a kcompile that runs on this "
                          "machine. Put one on PATH, or set KCALL_KCOMPILE.")
    endif()
    set(kcompile "${KCALL_KCOMPILE}")
  endif()
  set(environment KCALL_CACHE=off)
  if(KCALL_CUDA_HOME)
    list(APPEND environment "CUDA_HOME=${KCALL_CUDA_HOME}")
  endif()
  list(TRANSFORM arg_TARGETS PREPEND --target= OUTPUT_VARIABLE options)
  if(DEFINED arg_ENTRY)
    list(APPEND options "--entry=${arg_ENTRY}")
  endif()
  if(arg_FAST_MATH)
    list(APPEND options --fast-math)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.kernels")
  set(file "${folder}/${arg_NAME}.kx")
  if(CMAKE_C_COMPILER_LOADED)
    set(source "${file}.c")
  else()
    set(source "${file}.cc")
  endif()

  # The names are hidden, lest one library get another's kernel of that name.
  file(CONFIGURE OUTPUT "${file}.h" @ONLY CONTENT [[
/* Written by kcall_add_kernel. Give these two to kcall_program_load. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

__attribute__((visibility("hidden"))) extern const unsigned char @arg_NAME@_bytes[];
__attribute__((visibility("hidden"))) extern const size_t @arg_NAME@_size;

#ifdef __cplusplus
}
#endif
]])

  set(embed "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.cmake")
  add_custom_command(OUTPUT "${source}" BYPRODUCTS "${file}"
    COMMAND "${CMAKE_COMMAND}" -E env ${environment}
            "${kcompile}" "${module}" -o "${file}" ${options}
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${file}" -DNAME=${arg_NAME}
            "-DOUTPUT=${source}" -P "${embed}"
    DEPENDS "${module}" "${kcompile}" "${embed}"
    COMMENT "Compiling the kernel ${arg_NAME}" VERBATIM)
  # A rule belongs to its folder, and `target` may have been made in another.
  add_custom_target(${step} DEPENDS "${source}")
  add_dependencies(${target} ${step})
  set_source_files_properties("${source}" TARGET_DIRECTORY ${target}
                              PROPERTIES GENERATED ON)
  target_sources(${target} PRIVATE "${source}")
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
endfunction()

cmake_policy(POP)
