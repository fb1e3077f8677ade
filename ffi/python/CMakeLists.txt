# The package is put together in build/python: links to its Python source, and
# two extensions, so that libkcall_compiler is loaded only to compile.
set(package ${PROJECT_BINARY_DIR}/python/kcall)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kcall
     kcall/*)
list(REMOVE_ITEM sources __pycache__)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kcall/${source}
       ${package}/${source} SYMBOLIC)
endforeach()

# The entry point that a wheel would install, by which torch.compile finds kcall.
set(metadata ${package}.dist-info)
file(WRITE ${metadata}/METADATA
     "Metadata-Version: 2.1\nName: kcall\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
     "[torch_dynamo_backends]\nkcall = kcall.torch._backend:backend\n")

add_custom_target(kcall_python)

# kcall_extension(name library SOURCES ... [DEPS ...])
# The module kcall.`name`, over the shared `library`.
function(kcall_extension name library)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  nanobind_add_module(kcall_python${name} STABLE_ABI NOMINSIZE
                      NB_SUPPRESS_WARNINGS NB_DOMAIN kcall ${ARG_SOURCES})
  kcall_allow_older_systems(kcall_python${name})
  target_link_libraries(kcall_python${name} PRIVATE kcall_options ${library} ${ARG_DEPS})
  target_link_options(kcall_python${name} PRIVATE LINKER:--exclude-libs=ALL)
  set_target_properties(kcall_python${name} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${package})
  add_dependencies(kcall_python kcall_python${name})
endfunction()

kcall_extension(_native kcall
  SOURCES native/capsule.cc native/convert.cc native/custom_calls.cc
          native/gil.cc native/import.cc native/module.cc native/openmp.cc
          native/program.cc native/scalars.cc native/tensor.cc native/torch.cc
          native/torch_launcher.cc native/torch_shortcut.cc
  DEPS kcall_ffi_dlpack kcall_ffi_xla)
kcall_precompile(kcall_python_native ${KCALL_STANDARD_HEADERS})
if(TARGET kcall_compiler)
  kcall_extension(_compiler kcall_compiler SOURCES compiler/module.cc)
endif()
