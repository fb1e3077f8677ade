#include "ffi/pjrt/completion.h"

#include <utility>

namespace kcall::pjrt {

void Completion::Finish(std::exception_ptr error) {
  std::unique_lock lock(mutex_);
  is_ready_ = true;
  error_ = error;
  const std::vector<Callback> callbacks = std::exchange(callbacks_, {});
  lock.unlock();
  finished_.notify_all();
  for (const Callback& callback : callbacks) callback(error);
}

bool Completion::IsReady() const {
  const std::lock_guard lock(mutex_);
  return is_ready_;
}

void Completion::OnReady(Callback callback) {
  std::unique_lock lock(mutex_);
  if (!is_ready_) return callbacks_.push_back(std::move(callback));
  lock.unlock();
  callback(error_);
}

void Completion::Wait() const {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [this] { return is_ready_; });
  if (error_) std::rethrow_exception(error_);
}

void Completion::ThrowIfFailed() const {
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(error_);
}

}  // namespace kcall::pjrt
