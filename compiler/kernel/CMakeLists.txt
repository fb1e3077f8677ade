kcall_library(kcall_kernel
  SOURCES
    builder.cc
    kernel.cc
  DEPS kcall_ir kcall_target)
