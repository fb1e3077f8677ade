kcall_library(kcall_ffi_dlpack SOURCES call.cc device.cc tensor.cc DEPS kcall)
