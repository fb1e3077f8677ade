kcall_test(passes_test
  SOURCES factors_test.cc random_graphs_test.cc reductions_test.cc simplify_test.cc
  DEPS kcall_passes kcall_random_modules)
