#include "ffi/pjrt/queue.h"

#include <thread>
#include <utility>

namespace kcall::pjrt {

void Queue::Push(Task task, bool is_brief) {
  std::unique_lock lock(mutex_);
  if (is_brief && !is_running_ && tasks_.empty()) {
    Run(std::move(task), lock);
  } else {
    if (!has_thread_) std::thread(&Queue::Serve, this).detach();
    has_thread_ = true;
    tasks_.push_back(std::move(task));
  }
  if (!is_running_ && !tasks_.empty()) runnable_.notify_one();
}

void Queue::WaitUntilShorterThan(size_t length) {
  std::unique_lock lock(mutex_);
  shortened_.wait(lock, [&] { return tasks_.size() < length; });
}

void Queue::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    runnable_.wait(lock, [this] { return !is_running_ && !tasks_.empty(); });
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    shortened_.notify_all();
    Run(std::move(task), lock);
  }
}

void Queue::Run(Task task, std::unique_lock<std::mutex>& lock) {
  is_running_ = true;
  lock.unlock();
  std::exchange(task, nullptr)();
  lock.lock();
  is_running_ = false;
}

}  // namespace kcall::pjrt
