kcall_test(expr_test SOURCES expr_test.cc DEPS kcall_ir)
