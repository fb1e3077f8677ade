// Kernels and the compiler need round-to-nearest with subnormals kept, whatever
// their thread was set to: XLA's threads flush subnormals, and so does any
// process that loads a library built with -ffast-math.

#ifndef KCALL_SUPPORT_FLOAT_MODE_H_
#define KCALL_SUPPORT_FLOAT_MODE_H_

#include <cstdint>

namespace kcall {

class DefaultFloatMode {
 public:
  // Writing the register is slow, and rarely needed.
  DefaultFloatMode() : saved_(Read()) {
    if (differs()) Write(kDefault);
  }
  ~DefaultFloatMode() {
    if (differs()) Write(saved_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kDefault = 0x1f80;  // MXCSR, all exceptions masked.
  static constexpr uint64_t kStatusFlags = 0x3f;
  static uint64_t Read() { return __builtin_ia32_stmxcsr(); }
  static void Write(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  static constexpr uint64_t kDefault = 0;  // FPCR.
  static constexpr uint64_t kStatusFlags = 0;
  static uint64_t Read() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Write(uint64_t mode) {
    asm volatile("msr fpcr, %0" : : "r"(mode));
  }
#endif

  bool differs() const { return (saved_ & ~kStatusFlags) != kDefault; }

  const uint64_t saved_;
};

}  // namespace kcall

#endif  // KCALL_SUPPORT_FLOAT_MODE_H_
