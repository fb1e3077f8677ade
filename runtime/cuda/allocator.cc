#include "runtime/cuda/allocator.h"

#include <utility>

#include "support/status.h"

namespace kcall::cuda {
namespace {

// By default a pool gives everything back at each synchronisation.
constexpr uint64_t kBytesKeptInPool = uint64_t{1} << 30;

}  // namespace

// Our own, since the default pool's settings are the application's to choose.
absl::StatusOr<CUmemoryPool> Allocator::CreatePool() const {
  const CUmemPoolProps properties = {
      .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, context_.gpu.ordinal},
  };
  CUmemoryPool pool;
  KCALL_RETURN_IF_ERROR(KCALL_CU(driver_, cuMemPoolCreate, &pool, &properties));
  cuuint64_t kept = kBytesKeptInPool;
  KCALL_RETURN_IF_ERROR(KCALL_CU(driver_, cuMemPoolSetAttribute, pool,
                                 CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept));
  return pool;
}

absl::StatusOr<Allocation> Allocator::Allocate(size_t bytes, CUstream stream) {
  Allocation allocation = {.bytes = bytes, .stream = stream};
  const absl::Status status =
      context_.Run([&] { return AllocateNow(allocation); });
  if (absl::IsResourceExhausted(status)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory on cuda:", context_.gpu.ordinal,
                     ": cannot allocate ", bytes, " bytes"));
  }
  KCALL_RETURN_IF_ERROR(status);
  const std::lock_guard lock(mutex_);
  if (auto own = streams_.find(stream); own != streams_.end()) {
    ++own->second.users;
  }
  return allocation;
}

absl::Status Allocator::AllocateNow(Allocation& allocation) {
  const CUstream stream = AsStream(allocation.stream);
  allocation.generation = context_.generation();
  allocation.captured = context_.IsCapturing(stream);
  CUdeviceptr address;
  if (context_.gpu.has_memory_pools) {
    KCALL_ASSIGN_OR_RETURN(
        const CUmemoryPool* pool,
        pool_.Get(context_, [this] { return CreatePool(); }));
    KCALL_RETURN_IF_ERROR(KCALL_CU(driver_, cuMemAllocFromPoolAsync, &address,
                                   allocation.bytes, *pool, stream));
  } else if (allocation.captured) {
    return FailedPrecondition(
        "this GPU cannot allocate in a graph; pass results and a workspace");
  } else {
    KCALL_RETURN_IF_ERROR(
        KCALL_CU(driver_, cuMemAlloc, &address, allocation.bytes));
  }
  allocation.data = reinterpret_cast<void*>(address);
  // Another thread may free it, and the legacy stream waits for every thread's.
  if (stream == CU_STREAM_PER_THREAD && !allocation.captured) {
    allocation.stream = CU_STREAM_LEGACY;
  }
  return absl::OkStatus();
}

void Allocator::Free(const Allocation& allocation) {
  context_.CleanUp(allocation.generation, [&] { FreeNow(allocation); });
}

void Allocator::FreeNow(const Allocation& allocation) {
  const CUstream stream = AsStream(allocation.stream);
  // A graph can free only its own memory.
  if (!allocation.captured && context_.IsCapturing(stream)) {
    const std::lock_guard lock(mutex_);
    return postponed_.push_back(allocation);
  }
  const CUdeviceptr address = AsDevicePointer(allocation.data);
  if (!context_.gpu.has_memory_pools ||
      driver_.cuMemFreeAsync(address, stream) != CUDA_SUCCESS) {
    driver_.cuCtxSynchronize();
    driver_.cuMemFree(address);
  }
  ReleaseStream(stream);
}

void Allocator::FreePostponed() {
  std::vector<Allocation> postponed;
  {
    const std::lock_guard lock(mutex_);
    postponed.swap(postponed_);
  }
  for (const Allocation& allocation : postponed) Free(allocation);
}

absl::StatusOr<CUstream> Allocator::CreateStream() {
  CUstream stream;
  KCALL_RETURN_IF_ERROR(context_.Run([&] {
    return KCALL_CU(driver_, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  }));
  const std::lock_guard lock(mutex_);
  streams_[stream] = {context_.generation(), 1};
  return stream;
}

void Allocator::ReleaseStream(CUstream stream) {
  const std::lock_guard lock(mutex_);
  const auto own = streams_.find(stream);
  if (own == streams_.end() || --own->second.users > 0) return;
  context_.CleanUp(own->second.generation,
                   [&] { driver_.cuStreamDestroy(stream); });
  streams_.erase(own);
}

}  // namespace kcall::cuda
