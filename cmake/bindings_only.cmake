# The body of a project that builds only the Python extensions, for a Python of
# its own. They link the libraries that are already in KCALL_LIBRARY_DIR.

include(${PROJECT_SOURCE_DIR}/cmake/settings.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/targets.cmake)
foreach(dependency abseil dlpack python)
  include(${PROJECT_SOURCE_DIR}/third_party/${dependency}.cmake)
endforeach()
include(${PROJECT_SOURCE_DIR}/cmake/precompiled/headers.cmake)

foreach(library kcall kcall_compiler)
  add_library(${library} INTERFACE)
  target_include_directories(${library} INTERFACE
    ${PROJECT_SOURCE_DIR}/compiler/include
    ${PROJECT_SOURCE_DIR}/runtime/include)
  target_link_libraries(${library} INTERFACE
    kcall_dlpack_header ${KCALL_LIBRARY_DIR}/lib${library}.so.0)
endforeach()

foreach(folder ffi/dlpack ffi/xla ffi/python)
  add_subdirectory(${PROJECT_SOURCE_DIR}/${folder} ${folder})
endforeach()
