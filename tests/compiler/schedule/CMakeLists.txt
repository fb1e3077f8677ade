kcall_test(plan_test SOURCES plan_test.cc DEPS kcall_schedule)
