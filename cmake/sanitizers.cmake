# Builds under sanitizers, for the presets `asan` and `tsan`. Needs Clang.
#
# Abseil, which is added before this file, and the simulator are compiled as in
# any other build, so that ccache already has them.

set(KCALL_SANITIZE "" CACHE STRING
    "`address` for ASan, UBSan and the fuzzers, or `thread` for TSan")
mark_as_advanced(KCALL_SANITIZE)
if(NOT KCALL_SANITIZE)
  return()
endif()

if(KCALL_SANITIZE STREQUAL "address")
  # LLVM has no RTTI for `vptr` to read.
  set(flags -fsanitize=address,undefined -fno-sanitize=vptr
            -fno-sanitize-recover=all)
  # Python has to preload the shared runtime, and what it starts inherits that.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} --print-resource-dir
                  OUTPUT_VARIABLE resources OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_link_options(-shared-libsan LINKER:-rpath,${resources}/lib/linux)
  list(APPEND flags -D_GLIBCXX_ASSERTIONS)
elseif(KCALL_SANITIZE STREQUAL "thread")
  set(flags -fsanitize=thread)
else()
  message(FATAL_ERROR "KCALL_SANITIZE must be `address` or `thread`")
endif()
add_link_options(${flags})
list(APPEND flags -O1 -fno-omit-frame-pointer -gline-tables-only
                  -fdebug-compilation-dir=.)
add_compile_options(
  "$<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,kcall_sim>>:${flags}>")

# Every program of ours carries the sanitizers' settings, so that it needs no
# environment, whether a test, a build rule or a person starts it.
add_library(kcall_sanitizer_settings OBJECT
  ${PROJECT_SOURCE_DIR}/tests/sanitizer_settings.c)
set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
target_sources(kcall_options INTERFACE
  $<$<BOOL:${is_program}>:$<TARGET_OBJECTS:kcall_sanitizer_settings>>)

# kcall_fuzzer(name SOURCES ... [DEPS ...] COVERS ...)
# The libFuzzer program fuzz_bin/`name`, built by the target `name`_fuzzer. It
# links the libraries in COVERS and is guided by their coverage alone.
function(kcall_fuzzer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS;COVERS" ${ARGN})
  add_executable(${name}_fuzzer ${ARG_SOURCES})
  target_link_libraries(${name}_fuzzer PRIVATE
    kcall_options ${ARG_COVERS} ${ARG_DEPS})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer -static-libsan)
  set_target_properties(${name}_fuzzer PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz_bin)
  foreach(target ${name}_fuzzer ${ARG_COVERS})
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
    kcall_use_precompiled(${target} kcall_fuzzed_headers)
  endforeach()
endfunction()
