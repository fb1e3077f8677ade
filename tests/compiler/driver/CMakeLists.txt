kcall_test(cache_test SOURCES cache_test.cc DEPS kcall_compile)
kcall_test(compiler_api_test SOURCES c_api_test.cc DEPS kcall_compiler)
