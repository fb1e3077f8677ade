// Taking and giving up Python's lock, so that the process can still exit while
// other threads are in kcall. nanobind's guards abort it then.

#ifndef KCALL_FFI_PYTHON_NATIVE_GIL_H_
#define KCALL_FFI_PYTHON_NATIVE_GIL_H_

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace kcall::python {

namespace nb = nanobind;

// Before 3.14, Python ends a daemon thread that wants the lock during shutdown
// by unwinding it, which C++ frames do not survive. This puts the thread to
// sleep for good instead, as later versions do.
template <typename Function>
auto SleepIfEnded(const Function& function) {
  try {
    return function();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

// For a callee that may be Python code, or may give up the lock.
inline nb::object CallPython(nb::handle callee, const nb::tuple& args = {},
                             nb::handle keywords = {}) {
  PyObject* result = SleepIfEnded(
      [&] { return PyObject_Call(callee.ptr(), args.ptr(), keywords.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Lets other threads use Python while it lives.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    SleepIfEnded([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* const state_ = PyEval_SaveThread();
};

// Holds the lock on any thread; or is false, if Python is shutting down.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked();

  explicit operator bool() const { return is_held_; }

 private:
  const bool is_guest_;
  bool is_held_ = false;
  PyGILState_STATE state_{};
};

// A thread that Python did not start, such as one of XLA's, must not be put to
// sleep, since its owner may join it. After this call, Python's exit waits for
// those that are `Locked`, and turns later ones away.
void WaitForGuestsAtExit();

}  // namespace kcall::python

#endif  // KCALL_FFI_PYTHON_NATIVE_GIL_H_
