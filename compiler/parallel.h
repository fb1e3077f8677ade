// Targets are independent, so each is compiled on a thread of its own.

#ifndef KCALL_COMPILER_PARALLEL_H_
#define KCALL_COMPILER_PARALLEL_H_

#include <cstddef>
#include <future>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace kcall {

// Runs task(0), task(1)... and returns the first error in that order. A task
// for which no thread can be started runs on the caller's.
inline absl::Status ParallelFor(size_t count,
                                absl::FunctionRef<absl::Status(size_t)> task) {
  std::vector<std::future<absl::Status>> others;
  for (size_t i = 1; i < count; ++i) others.push_back(std::async(task, i));
  absl::Status status = count > 0 ? task(0) : absl::OkStatus();
  for (auto& other : others) status.Update(other.get());
  return status;
}

}  // namespace kcall

#endif  // KCALL_COMPILER_PARALLEL_H_
