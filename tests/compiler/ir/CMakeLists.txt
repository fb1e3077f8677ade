kcall_test(expr_test SOURCES expr_test.cc DEPS kcall_ir)
kcall_test(verify_test SOURCES verify_test.cc DEPS kcall_ir)
