// The sanitizers read these when a program starts. ASAN_OPTIONS and its like
// override them.

#pragma GCC visibility push(default)

// LLVM's libraries are not instrumented, so they reuse memory that the inline
// half of their allocators has poisoned. An allocation that is too large must
// fail as it does without a sanitizer, since we report that as an error. The
// default exit status, 1, would pass for a tool's refusal of bad input.
const char* __asan_default_options(void) {
  return "allow_user_poisoning=0:allocator_may_return_null=1:exitcode=66";
}

const char* __ubsan_default_options(void) { return "print_stacktrace=1"; }

// A test starts the thread pool again in the child of a fork.
const char* __tsan_default_options(void) {
  return "halt_on_error=1:allocator_may_return_null=1:die_after_fork=0";
}

#pragma GCC visibility pop
