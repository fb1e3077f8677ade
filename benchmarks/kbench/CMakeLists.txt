# kbench is put together beside the kcall package, in build/python.
set(packages ${PROJECT_BINARY_DIR}/python)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${packages}/kbench SYMBOLIC)

add_library(kbench_stream MODULE stream.cc)
target_link_libraries(kbench_stream PRIVATE kcall_runtime)
# Its threads must not be unloaded.
target_link_options(kbench_stream PRIVATE LINKER:-z,nodelete)
set_target_properties(kbench_stream PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${packages})
kcall_export_c_api_only(kbench_stream)

add_library(kbench_allocator MODULE allocator.c)
set_target_properties(kbench_allocator PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${packages})

configure_file(launcher.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kbench @ONLY)
add_custom_target(kbench)
add_dependencies(kbench kbench_allocator kbench_stream kcall_python)
