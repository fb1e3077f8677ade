#include "compiler/driver/held_locks.h"

#include <algorithm>
#include <utility>

namespace kcall {
namespace {

thread_local HeldLocks* innermost = nullptr;

}  // namespace

HeldLocks::HeldLocks() : outer_(std::exchange(innermost, this)) {}

HeldLocks::~HeldLocks() {
  innermost = outer_;
  for (; !held_.empty(); held_.pop_back()) {
    held_.back().release(held_.back().lock);
  }
}

void HeldLocks::Add(void* lock, Release release) {
  if (innermost) innermost->held_.push_back({lock, release});
}

void HeldLocks::Remove(void* lock) {
  if (!innermost) return;
  // Only one entry goes, since a recursive mutex may have several.
  auto& held = innermost->held_;
  const auto entry = std::ranges::find(held, lock, &Held::lock);
  if (entry != held.end()) held.erase(entry);
}

// The linker's --wrap gives these names their meaning.
extern "C" {

int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard);
void __real___cxa_guard_abort(void* guard);
int __real_pthread_mutex_lock(void* lock);
int __real_pthread_mutex_unlock(void* lock);
int __real_pthread_rwlock_rdlock(void* lock);
int __real_pthread_rwlock_wrlock(void* lock);
int __real_pthread_rwlock_unlock(void* lock);

static void UnlockMutex(void* lock) { __real_pthread_mutex_unlock(lock); }
static void UnlockRwlock(void* lock) { __real_pthread_rwlock_unlock(lock); }

int __wrap___cxa_guard_acquire(void* guard) {
  const int is_held = __real___cxa_guard_acquire(guard);
  if (is_held) HeldLocks::Add(guard, __real___cxa_guard_abort);
  return is_held;
}

void __wrap___cxa_guard_release(void* guard) {
  HeldLocks::Remove(guard);
  __real___cxa_guard_release(guard);
}

void __wrap___cxa_guard_abort(void* guard) {
  HeldLocks::Remove(guard);
  __real___cxa_guard_abort(guard);
}

int __wrap_pthread_mutex_lock(void* lock) {
  const int error = __real_pthread_mutex_lock(lock);
  if (error == 0) HeldLocks::Add(lock, UnlockMutex);
  return error;
}

int __wrap_pthread_mutex_unlock(void* lock) {
  HeldLocks::Remove(lock);
  return __real_pthread_mutex_unlock(lock);
}

int __wrap_pthread_rwlock_rdlock(void* lock) {
  const int error = __real_pthread_rwlock_rdlock(lock);
  if (error == 0) HeldLocks::Add(lock, UnlockRwlock);
  return error;
}

int __wrap_pthread_rwlock_wrlock(void* lock) {
  const int error = __real_pthread_rwlock_wrlock(lock);
  if (error == 0) HeldLocks::Add(lock, UnlockRwlock);
  return error;
}

int __wrap_pthread_rwlock_unlock(void* lock) {
  HeldLocks::Remove(lock);
  return __real_pthread_rwlock_unlock(lock);
}

}  // extern "C"

}  // namespace kcall
