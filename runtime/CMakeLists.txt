add_subdirectory(artifact)

# The public headers.
add_library(kcall_headers INTERFACE)
target_include_directories(kcall_headers INTERFACE
  ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_link_libraries(kcall_headers INTERFACE kcall_dlpack_header)
