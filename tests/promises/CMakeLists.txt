# Runs the files that a release saved. Each is named after its target.

add_executable(run_format_1 format_1/run.c)
target_link_libraries(run_format_1 PRIVATE kcall m)
set_target_properties(run_format_1 PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)

foreach(file
    aarch64.kx sine.kx x86-64-v2.kx x86-64-v3.kx x86-64-v4.kx spirv.spv
    sm_80.ptx sm_86.kx sm_87.kx sm_89.kx sm_90.cubin sm_100.kx sm_103.kx
    sm_110.kx sm_120.kx sm_121.kx later/sm_75.kx)
  set(device cpu)
  set(environment "")
  if(file MATCHES "sm_([0-9]+)")
    # A real GPU is of one kind only, so these always run on the simulator.
    set(device cuda)
    set(environment KCALL_SIM_DEVICES=set:${CMAKE_MATCH_1}
        LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/sim)
  elseif(file MATCHES "^spirv")
    set(device opencl)
  endif()
  add_test(NAME format_1_${file} COMMAND run_format_1
           ${CMAKE_CURRENT_SOURCE_DIR}/format_1/${file} ${device})
  set_tests_properties(format_1_${file} PROPERTIES
    ENVIRONMENT_MODIFICATION "${environment}" SKIP_RETURN_CODE 77)
endforeach()
