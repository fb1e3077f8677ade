// Preloaded into a program, this makes one malloc fail while its thread holds a
// lock: a mutex, a read-write lock, or the guard of a static variable.

#include <cxxabi.h>
#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

extern "C" void* __libc_malloc(size_t size);

namespace {

// The locks that this thread holds, from the outermost.
thread_local std::array<void*, 64> held;
thread_local size_t held_count = 0;

// The locks under which something was allocated, in order.
std::array<std::atomic<void*>, 1024> seen;
std::atomic<int> seen_count = 0;
std::atomic<int> failing_lock = -1;

template <typename Function>
Function* Real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

int Lock(const char* name, void* lock) {
  const int error = Real<int(void*)>(name)(lock);
  if (error == 0) held.at(held_count++) = lock;
  return error;
}

void Forget(void* lock) {
  held_count =
      std::remove(held.begin(), held.begin() + held_count, lock) - held.begin();
}

int Unlock(const char* name, void* lock) {
  Forget(lock);
  return Real<int(void*)>(name)(lock);
}

bool MustFail() {
  if (failing_lock < 0 || held_count == 0) return false;
  void* lock = held[held_count - 1];
  if (std::find(seen.begin(), seen.end(), lock) != seen.end()) return false;
  const int index = seen_count++;
  seen.at(index) = lock;
  return index == failing_lock;
}

}  // namespace

extern "C" {

// From now on, counts the different locks under which memory is allocated, from
// zero, and fails the first allocation under lock `index`. -1 stops this.
void FailUnderLock(int index) { failing_lock = index; }

void* malloc(size_t size) { return MustFail() ? nullptr : __libc_malloc(size); }

int pthread_mutex_lock(pthread_mutex_t* lock) { return Lock(__func__, lock); }

int pthread_mutex_unlock(pthread_mutex_t* lock) {
  return Unlock(__func__, lock);
}

int pthread_rwlock_rdlock(pthread_rwlock_t* lock) {
  return Lock(__func__, lock);
}

int pthread_rwlock_wrlock(pthread_rwlock_t* lock) {
  return Lock(__func__, lock);
}

int pthread_rwlock_unlock(pthread_rwlock_t* lock) {
  return Unlock(__func__, lock);
}

}  // extern "C"

namespace __cxxabiv1 {

int __cxa_guard_acquire(__guard* guard) {
  const int must_initialize = Real<int(void*)>(__func__)(guard);
  if (must_initialize) held.at(held_count++) = guard;
  return must_initialize;
}

void __cxa_guard_release(__guard* guard) noexcept {
  Forget(guard);
  Real<void(void*)>(__func__)(guard);
}

void __cxa_guard_abort(__guard* guard) noexcept {
  Forget(guard);
  Real<void(void*)>(__func__)(guard);
}

}  // namespace __cxxabiv1
