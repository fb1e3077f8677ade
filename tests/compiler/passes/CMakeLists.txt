kcall_test(passes_test
  SOURCES random_graphs_test.cc
  DEPS kcall_passes kcall_random_modules)
