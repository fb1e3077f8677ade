add_library(fault_injector MODULE fault_injector.c)
add_library(lock_fault_injector MODULE lock_fault_injector.cc)
target_link_libraries(lock_fault_injector PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(fault_injector lock_fault_injector PROPERTIES
  CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)

add_library(nvtx_recorder MODULE nvtx_recorder.c)
target_link_libraries(nvtx_recorder PRIVATE kcall_cuda_header)
set_target_properties(nvtx_recorder PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)
