cmake_minimum_required(VERSION 3.25)
project(kcall VERSION 0.1.0 LANGUAGES C CXX)

option(KCALL_BUILD_COMPILER "Build the compiler, which needs LLVM and MLIR" ON)
option(KCALL_BUILD_PYTHON "Build the Python package" OFF)
option(KCALL_BUILD_TESTS "Build the tests and the simulated CUDA driver"
       ${PROJECT_IS_TOP_LEVEL})

include(cmake/settings.cmake)
include(cmake/targets.cmake)
include(third_party/abseil.cmake)
include(third_party/cuda.cmake)
include(third_party/dlpack.cmake)

add_subdirectory(support)
add_subdirectory(runtime)
if(KCALL_BUILD_COMPILER)
  include(third_party/llvm.cmake)
  add_subdirectory(compiler)
endif()
add_subdirectory(ffi)
add_subdirectory(tools)

if(KCALL_BUILD_TESTS)
  enable_testing()
  find_package(GTest 1.12 REQUIRED)
  add_subdirectory(tests)
endif()
