# The top of the GPU kit. It builds only the Python extensions, which must suit
# that machine's Python, against the two libraries that the kit brings.

cmake_minimum_required(VERSION 3.25)
project(kcall_gpu_kit LANGUAGES CXX)

include(cmake/settings.cmake)
include(cmake/targets.cmake)
include(third_party/abseil.cmake)
include(third_party/dlpack.cmake)
include(third_party/python.cmake)

foreach(library kcall kcall_compiler)
  add_library(${library} INTERFACE)
  target_include_directories(${library} INTERFACE
    compiler/include runtime/include)
  target_link_libraries(${library} INTERFACE
    kcall_dlpack_header ${PROJECT_BINARY_DIR}/lib/lib${library}.so.0)
endforeach()

add_subdirectory(ffi/dlpack)
add_subdirectory(ffi/xla)
add_subdirectory(ffi/python)
