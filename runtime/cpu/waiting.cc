#include "runtime/cpu/waiting.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>

namespace kcall {
namespace {

// About what it costs to sleep and be woken, and enough to bridge the gap
// between two launches or two calls from Python.
constexpr std::chrono::microseconds kSpinTime(100);
constexpr int kSpinsPerClockRead = 32;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

}  // namespace

void Signal::Wake(int most_threads) {
  if (sleepers_ == 0) return;
  syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, most_threads);
}

uint32_t Signal::WaitForChange(uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < kSpinsPerClockRead; ++i) {
      if (const uint32_t now = value_; now != old) return now;
      Pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  ++sleepers_;
  uint32_t now;
  while ((now = value_) == old) {
    syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, old, nullptr);
  }
  --sleepers_;
  return now;
}

}  // namespace kcall
