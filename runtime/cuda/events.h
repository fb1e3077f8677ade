// Events, and the queue of things to release once a stream reaches one.

#ifndef KCALL_RUNTIME_CUDA_EVENTS_H_
#define KCALL_RUNTIME_CUDA_EVENTS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "runtime/cuda/context.h"

namespace kcall::cuda {

// An event that has been recorded once. After a reset it counts as finished.
class RecordedEvent {
 public:
  static absl::StatusOr<std::unique_ptr<RecordedEvent>> Record(Context& context,
                                                               CUstream stream);

  RecordedEvent(const RecordedEvent&) = delete;
  ~RecordedEvent();

  // A device that has failed has finished too.
  bool HasFinished() const;
  absl::Status Synchronize() const;
  absl::Status MakeWait(Context& waiter, CUstream stream) const;

 private:
  explicit RecordedEvent(Context& context) : context_(context) {}

  Context& context_;
  uint64_t generation_ = 0;
  CUevent event_ = nullptr;
};

// Releases come from the caller's own threads. A driver's callback could make
// no CUDA call, which rules out most DLPack deleters.
class ReleaseQueue {
 public:
  explicit ReleaseQueue(Context& context) : context_(context) {}

  void Add(CUstream stream, void (*release)(void*), void* data);

  // With `wait`, blocks until everything is released.
  void ReleaseFinished(bool wait = false);

 private:
  struct Pending {
    std::unique_ptr<RecordedEvent> event;
    void (*release)(void*);
    void* data;
  };

  Context& context_;
  std::mutex mutex_;
  // A stream finishes in order, so only the first of each needs a query.
  std::map<CUstream, std::deque<Pending>> pending_;
};

}  // namespace kcall::cuda

#endif  // KCALL_RUNTIME_CUDA_EVENTS_H_
