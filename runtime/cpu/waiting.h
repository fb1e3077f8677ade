// Waits that are usually short: spin first, then sleep in the kernel.

#ifndef KCALL_RUNTIME_CPU_WAITING_H_
#define KCALL_RUNTIME_CPU_WAITING_H_

#include <atomic>
#include <cstdint>

namespace kcall {

// A number that threads can wait on. Changing it makes a system call only if
// one of them has gone to sleep.
class Signal {
 public:
  uint32_t value() const { return value_; }

  // Returns the new value.
  uint32_t Add(int32_t delta) { return value_ += delta; }

  // Call after Add.
  void Wake(int most_threads);

  // Returns the first value seen that is not `old`.
  uint32_t WaitForChange(uint32_t old);

 private:
  std::atomic<uint32_t> value_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

}  // namespace kcall

#endif  // KCALL_RUNTIME_CPU_WAITING_H_
