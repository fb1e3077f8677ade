kcall_library(kcall_kernel_runner SOURCES kernel_runner.cc
  DEPS kcall_codegen kcall)

kcall_test(codegen_test CUDA
  SOURCES arithmetic_test.cc code_test.cc gpu_test.cc memory_test.cc
  DEPS kcall_kernel_runner)
add_dependencies(codegen_test kcall_sim)
