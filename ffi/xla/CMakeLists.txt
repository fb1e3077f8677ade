kcall_library(kcall_ffi_xla
  SOURCES handler.cc program_cache.cc
  DEPS kcall kcall_xla_ffi_header
  PRIVATE_DEPS absl::inlined_vector)
