// LLVM and MLIR are built without exceptions, so one that passes through them
// leaves their locks held, and the next thread to want one would wait forever.
// That includes the guard of a static variable that is being initialised. So
// the linker sends their locking through held_locks.cc.

#ifndef KCALL_COMPILER_DRIVER_HELD_LOCKS_H_
#define KCALL_COMPILER_DRIVER_HELD_LOCKS_H_

#include "absl/container/inlined_vector.h"

namespace kcall {

// Notes the locks that this thread takes, and when destroyed releases those
// that are still held. They are still there to release, because the objects of
// LLVM and MLIR are leaked when an exception is thrown. A static variable is
// then initialised afresh at its next use.
class HeldLocks {
 public:
  using Release = void (*)(void* lock);

  HeldLocks();
  HeldLocks(const HeldLocks&) = delete;
  ~HeldLocks();

  // These tell the thread's innermost HeldLocks, if it has one.
  static void Add(void* lock, Release release);
  static void Remove(void* lock);

 private:
  struct Held {
    void* lock;
    Release release;
  };

  HeldLocks* outer_;
  // Far more than ever nest, so that noting a lock needs no memory.
  absl::InlinedVector<Held, 32> held_;
};

}  // namespace kcall

#endif  // KCALL_COMPILER_DRIVER_HELD_LOCKS_H_
