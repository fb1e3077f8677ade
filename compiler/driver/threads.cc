#include "compiler/driver/threads.h"

#include <pthread.h>

#include <exception>
#include <functional>
#include <future>
#include <latch>
#include <list>
#include <new>
#include <optional>
#include <utility>

#include "compiler/driver/checked_malloc.h"
#include "compiler/driver/held_locks.h"
#include "support/float_mode.h"
#include "support/memory_room.h"

namespace kcall {
namespace {

constexpr size_t kStackBytes = 16 << 20;

// What a compile needs free before it starts. Running out later is an error
// like any other, but the first steps cannot recover from it: glibc aborts if
// it cannot allocate a thread's variables, and LLVM's one-time set-up would be
// left half done.
constexpr size_t kLeastHeapBytes = 32 << 20;

// What glibc maps to give a thread a heap of its own. Without one, each of the
// thread's allocations takes a whole page and several system calls.
constexpr size_t kThreadHeapBytes = 128 << 20;

thread_local bool is_worker = false;

// A thread's first exception allocates its state, so do that while there is
// memory.
void PrepareToThrow() {
  [[maybe_unused]] const volatile int count = std::uncaught_exceptions();
}

// A pthread, since std::thread cannot choose the size of its stack.
class Worker {
 public:
  Worker(std::function<absl::Status()> task, std::latch& all_started)
      : task_(std::move(task)),
        result_(task_.get_future()),
        all_started_(all_started) {}
  ~Worker() {
    if (thread_) pthread_join(*thread_, nullptr);
  }

  // Returns whether the task now has a thread.
  bool Start() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, Main, this) == 0) thread_ = thread;
    pthread_attr_destroy(&attributes);
    return thread_.has_value();
  }

  // Runs the task here if no thread has it. Throws what the task threw.
  absl::Status Finish() {
    if (!thread_) Run();
    return result_.get();
  }

 private:
  static void* Main(void* worker) {
    is_worker = true;
    PrepareToThrow();
    auto* self = static_cast<Worker*>(worker);
    self->all_started_.arrive_and_wait();
    self->Run();
    return nullptr;
  }

  void Run() {
    const DefaultFloatMode mode;
    const CheckedMalloc checked_malloc;
    HeldLocks held_locks;
    task_();
  }

  std::packaged_task<absl::Status()> task_;
  std::future<absl::Status> result_;
  std::latch& all_started_;
  std::optional<pthread_t> thread_;
};

}  // namespace

absl::Status ParallelFor(size_t count,
                         absl::FunctionRef<absl::Status(size_t)> task) try {
  PrepareToThrow();
  if (!is_worker && !HasRoomFor(kStackBytes + kLeastHeapBytes)) {
    throw std::bad_alloc();
  }
  // When memory is short, the tasks take turns on one thread.
  const bool is_parallel =
      count > 1 && HasRoomFor(count * (kStackBytes + kThreadHeapBytes));
  // No task may use up the memory before every thread has its variables.
  std::latch all_started(static_cast<ptrdiff_t>(count));
  std::list<Worker> workers;
  for (size_t i = 0; i < count; ++i) {
    workers.emplace_back([task, i] { return task(i); }, all_started);
  }
  for (Worker& worker : workers) {
    const bool wants_thread =
        &worker == &workers.front() ? !is_worker : is_parallel;
    if (!wants_thread || !worker.Start()) all_started.count_down();
  }
  all_started.wait();
  absl::Status status;
  for (Worker& worker : workers) status.Update(worker.Finish());
  return status;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("the compiler ran out of memory");
} catch (const std::exception& error) {
  return Internal(error.what());
}

}  // namespace kcall
