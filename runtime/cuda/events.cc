#include "runtime/cuda/events.h"

#include <utility>
#include <vector>

#include "support/status.h"

namespace kcall::cuda {

absl::StatusOr<std::unique_ptr<RecordedEvent>> RecordedEvent::Record(
    Context& context, CUstream stream) {
  std::unique_ptr<RecordedEvent> event(new RecordedEvent(context));
  KCALL_RETURN_IF_ERROR(context.Enter([&] {
    event->generation_ = context.generation();
    KCALL_RETURN_IF_ERROR(KCALL_CU(context.driver, cuEventCreate,
                                   &event->event_, CU_EVENT_DISABLE_TIMING));
    return KCALL_CU(context.driver, cuEventRecord, event->event_, stream);
  }));
  return event;
}

RecordedEvent::~RecordedEvent() {
  if (!event_) return;
  context_.CleanUp(generation_,
                   [this] { context_.driver.cuEventDestroy(event_); });
}

bool RecordedEvent::HasFinished() const {
  bool finished = true;
  context_.CleanUp(generation_, [&] {
    finished = context_.driver.cuEventQuery(event_) != CUDA_ERROR_NOT_READY;
  });
  return finished;
}

absl::Status RecordedEvent::Synchronize() const {
  return context_.Run([this] {
    if (context_.generation() != generation_) return absl::OkStatus();
    return KCALL_CU(context_.driver, cuEventSynchronize, event_);
  });
}

absl::Status RecordedEvent::MakeWait(Context& waiter, CUstream stream) const {
  KCALL_ASSIGN_OR_RETURN(const uint64_t generation, context_.Generation());
  if (generation != generation_) return absl::OkStatus();
  return waiter.Enter([&] {
    return KCALL_CU(waiter.driver, cuStreamWaitEvent, stream, event_,
                    CU_EVENT_WAIT_DEFAULT);
  });
}

void ReleaseQueue::Add(CUstream stream, void (*release)(void*), void* data) {
  std::unique_ptr<RecordedEvent> event;
  // If even this fails, the device is running nothing.
  context_
      .Run([&] {
        if (context_.IsCapturing(stream)) return absl::OkStatus();
        auto recorded = RecordedEvent::Record(context_, stream);
        if (!recorded.ok()) return KCALL_CU(context_.driver, cuCtxSynchronize);
        event = *std::move(recorded);
        return absl::OkStatus();
      })
      .IgnoreError();
  if (!event) return release(data);
  const std::lock_guard lock(mutex_);
  pending_[stream].push_back({std::move(event), release, data});
}

void ReleaseQueue::ReleaseFinished(bool wait) {
  std::vector<Pending> taken;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [stream, queue] : pending_) {
      while (!queue.empty() && (wait || queue.front().event->HasFinished())) {
        taken.push_back(std::move(queue.front()));
        queue.pop_front();
      }
    }
    std::erase_if(pending_, [](auto& entry) { return entry.second.empty(); });
  }
  // With no lock held and the caller's context current: they may do anything.
  for (const Pending& pending : taken) {
    if (wait) pending.event->Synchronize().IgnoreError();
    pending.release(pending.data);
  }
}

}  // namespace kcall::cuda
