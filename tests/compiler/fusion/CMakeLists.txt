kcall_test(fusion_test SOURCES fusion_test.cc DEPS kcall_fusion kcall_target)
