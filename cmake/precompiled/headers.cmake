# Parsing the standard library, Abseil and GoogleTest is often half of the time
# to compile a file, so their headers are precompiled. Our own never are.
# -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON turns this off.

set(KCALL_STANDARD_HEADERS
  algorithm array atomic bit cmath cstdint cstring functional map memory mutex
  numeric optional span string variant vector)

# CMake would pass the header through -Xclang, where ccache leaves paths absolute.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -include <PCH_HEADER>)
endif()

# kcall_precompile(target header...)
# Precompiles the headers with the target's own options.
function(kcall_precompile target)
  foreach(header ${ARGN})
    target_precompile_headers(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
  # Clang writes absolute paths into the result, so ccache would never find
  # another checkout's objects. cmake/ccache has it hash this file instead. It
  # still hashes the text of the headers, as it does that of any other.
  file(CONFIGURE OUTPUT CMakeFiles/${target}.dir/cmake_pch.hxx.pch.sum
       CONTENT "${ARGN}")
endfunction()

# kcall_use_precompiled(target owner)
# Shares what `owner` precompiles. The two need the same compiler options.
function(kcall_use_precompiled target owner)
  target_precompile_headers(${target} REUSE_FROM ${owner})
  # A program would otherwise get -fPIE.
  target_compile_options(${target} PRIVATE -fPIC)
  target_include_directories(${target} SYSTEM PRIVATE
    $<TARGET_PROPERTY:absl::statusor,INTERFACE_INCLUDE_DIRECTORIES>)
endfunction()

# kcall_precompiled_set(name DEPS ... HEADERS ...)
# A target that only precompiles the standard library, Abseil and HEADERS.
function(kcall_precompiled_set name)
  cmake_parse_arguments(ARG "" "" "DEPS;HEADERS" ${ARGN})
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${name}.cc)
  target_link_libraries(${name} PRIVATE kcall_options absl::statusor ${ARG_DEPS})
  kcall_precompile(${name} ${KCALL_STANDARD_HEADERS} ${ARG_HEADERS}
    absl/container/flat_hash_map.h absl/container/flat_hash_set.h
    absl/functional/function_ref.h absl/status/statusor.h
    absl/strings/str_cat.h absl/strings/str_join.h absl/types/span.h)
endfunction()

# kcall_library_headers. It is built in the same folder when kcall is part of
# another project, so that ccache finds the objects there too.
add_subdirectory(${CMAKE_CURRENT_LIST_DIR} ${CMAKE_BINARY_DIR}/kcall_precompiled)
