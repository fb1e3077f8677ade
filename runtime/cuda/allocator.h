// Stream-ordered memory, and the streams that kcall makes, which must outlive
// the memory that is ordered by them.

#ifndef KCALL_RUNTIME_CUDA_ALLOCATOR_H_
#define KCALL_RUNTIME_CUDA_ALLOCATOR_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/cuda/context.h"
#include "runtime/device.h"

namespace kcall::cuda {

class Allocator {
 public:
  explicit Allocator(Context& context)
      : context_(context), driver_(context.driver) {}

  absl::StatusOr<Allocation> Allocate(size_t bytes, CUstream stream);
  void Free(const Allocation& allocation);

  absl::StatusOr<CUstream> CreateStream();
  // Destroys one of our streams once its last user has called this.
  void ReleaseStream(CUstream stream);

  // Retries the frees that came while their streams were being captured.
  void FreePostponed();

 private:
  struct OwnStream {
    uint64_t generation;
    int64_t users;  // Its creator and its allocations.
  };

  absl::StatusOr<CUmemoryPool> CreatePool() const;
  absl::Status AllocateNow(Allocation& allocation);
  void FreeNow(const Allocation& allocation);

  Context& context_;
  const Driver& driver_;
  PerContext<CUmemoryPool> pool_;
  std::mutex mutex_;
  std::map<CUstream, OwnStream> streams_;
  std::vector<Allocation> postponed_;
};

}  // namespace kcall::cuda

#endif  // KCALL_RUNTIME_CUDA_ALLOCATOR_H_
