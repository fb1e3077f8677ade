# The simulated CUDA driver. It links nothing else of the project's.

add_library(kcall_sim SHARED
  driver/allocations.cc
  driver/contexts.cc
  driver/copies.cc
  driver/devices.cc
  driver/driver.cc
  driver/error_names.cc
  driver/graphs.cc
  driver/launches.cc
  driver/modules.cc
  driver/pools.cc
  driver/settings.cc
  driver/streams.cc
  driver/symbols.cc
  driver/work.cc
  error.cc
  machine/access.cc
  machine/async_copies.cc
  machine/barriers.cc
  machine/exchange.cc
  machine/launch.cc
  machine/locator.cc
  machine/matrices.cc
  machine/memory.cc
  machine/races.cc
  machine/statistics.cc
  machine/taint.cc
  machine/tensor_core.cc
  machine/warp.cc
  machine/write_log.cc
  ptx/builder.cc
  ptx/decode_async.cc
  ptx/decode_bits.cc
  ptx/decode_compare.cc
  ptx/decode_convert.cc
  ptx/decode_float.cc
  ptx/decode_integer.cc
  ptx/decode_matrix.cc
  ptx/decode_memory.cc
  ptx/decode_sync.cc
  ptx/function.cc
  ptx/lexer.cc
  ptx/module.cc
  ptx/order.cc
  ptx/syntax.cc)
kcall_precompile(kcall_sim ${KCALL_STANDARD_HEADERS})
find_package(Threads REQUIRED)
target_link_libraries(kcall_sim PRIVATE
  kcall_options kcall_cuda_header Threads::Threads)
set_target_properties(kcall_sim PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(kcall_sim PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:-Bsymbolic LINKER:-z,nodelete)

# Registers are read as whatever type an instruction names, and the loops over
# lanes should become vector instructions, where the host has them.
target_compile_options(kcall_sim PRIVATE
  -fno-strict-aliasing -fno-math-errno -fno-trapping-math -fopenmp-simd
  $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
include(CheckCXXSourceRuns)
check_cxx_source_runs([[
  int main() {
    return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi2"));
  }]] KCALL_HOST_HAS_AVX2)
if(KCALL_HOST_HAS_AVX2)
  target_compile_options(kcall_sim PRIVATE -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
endif()

add_subdirectory(kernels)
add_subdirectory(tests)
