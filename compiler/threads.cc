#include "compiler/threads.h"

#include <pthread.h>

#include <exception>
#include <functional>
#include <future>
#include <list>
#include <new>
#include <optional>
#include <utility>

#include "support/float_mode.h"

namespace kcall {
namespace {

constexpr size_t kStackBytes = 16 << 20;

thread_local bool is_worker = false;

// A pthread, since std::thread cannot choose the size of its stack.
class Worker {
 public:
  explicit Worker(std::function<absl::Status()> task)
      : task_(std::move(task)), result_(task_.get_future()) {}
  ~Worker() {
    if (thread_) pthread_join(*thread_, nullptr);
  }

  void Start() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, Main, this) == 0) thread_ = thread;
    pthread_attr_destroy(&attributes);
  }

  // Runs the task here if no thread has it. Throws what the task threw.
  absl::Status Finish() {
    if (!thread_) Run();
    return result_.get();
  }

 private:
  static void* Main(void* worker) {
    is_worker = true;
    static_cast<Worker*>(worker)->Run();
    return nullptr;
  }

  void Run() {
    const DefaultFloatMode mode;
    task_();
  }

  std::packaged_task<absl::Status()> task_;
  std::future<absl::Status> result_;
  std::optional<pthread_t> thread_;
};

}  // namespace

absl::Status ParallelFor(size_t count,
                         absl::FunctionRef<absl::Status(size_t)> task) try {
  std::list<Worker> workers;
  for (size_t i = 0; i < count; ++i) {
    workers.emplace_back([task, i] { return task(i); });
    if (i > 0 || !is_worker) workers.back().Start();
  }
  absl::Status status;
  for (Worker& worker : workers) status.Update(worker.Finish());
  return status;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("the compiler ran out of memory");
} catch (const std::exception& error) {
  return Internal(error.what());
}

}  // namespace kcall
