kcall_library(kcall_random_modules
  SOURCES
    generate_loops.cc
    generate_movement.cc
    generate_reductions.cc
    generate_sorts.cc
    generator.cc
    random.cc
    random_module.cc
  DEPS kcall_reference)
target_compile_options(kcall_random_modules PRIVATE -O0)
set_property(TARGET kcall_random_modules PROPERTY DISABLE_PRECOMPILE_HEADERS ON)
