if(TARGET kcall_ffi_xla AND TARGET kcall_compiler)
  kcall_test(xla_handler_test CUDA SOURCES xla/handler_test.cc
             DEPS kcall_ffi_dlpack kcall_ffi_xla kcall_compiler)
  add_dependencies(xla_handler_test kcall_sim)
endif()
