# Users' custom calls are part of libkcall.
target_sources(kcall PRIVATE c_custom_call.cc cuda_kernel.cc handler.cc)
