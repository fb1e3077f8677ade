# The package is put together in build/python, with the entry point that a
# wheel would install, so that JAX finds it through build/env.sh.
set(package ${PROJECT_BINARY_DIR}/python/kcall_pjrt)
set(metadata ${package}-${PROJECT_VERSION}.dist-info)
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kcall_pjrt/__init__.py
     ${package}/__init__.py SYMBOLIC)
file(WRITE ${metadata}/METADATA
     "Metadata-Version: 2.1\nName: kcall-pjrt\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[jax_plugins]\nkcall = kcall_pjrt\n")

add_library(kcall_pjrt MODULE
  api.cc buffer.cc buffer_api.cc completion.cc device.cc device_api.cc
  event_api.cc executable.cc executable_api.cc protos.cc queue.cc types.cc)
find_package(Threads REQUIRED)
target_link_libraries(kcall_pjrt PRIVATE
  kcall kcall_compiler kcall_options kcall_pjrt_header Threads::Threads)
kcall_use_precompiled(kcall_pjrt kcall_library_headers)
kcall_allow_older_systems(kcall_pjrt)
# Its threads must not be unloaded.
target_link_options(kcall_pjrt PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(kcall_pjrt PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
