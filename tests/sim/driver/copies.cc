// The API for copies and fills. Each is as asynchronous as CUDA allows it to
// be: only a synchronous copy to the host, or from pinned memory, waits.

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "tests/sim/driver/driver.h"
#include "tests/sim/driver/work.h"

namespace kcall::sim {
namespace {

enum Side { kHost, kDevice, kEither };

// One end of a copy. Without an allocation, it is pageable memory.
class Range {
 public:
  Range(uint64_t address, size_t size, Side side)
      : address_(address), allocation_(TheDriver().memory.Find(address)) {
    if (allocation_) {
      if (!allocation_->Holds(address, size)) {
        Refuse("runs past the end of its allocation");
      }
      if (side == kHost && !on_host()) Refuse("is not on the host");
    } else if (side == kDevice || address == 0 ||
               TheDriver().memory.IsDeviceAddress(address)) {
      Refuse("is not allocated");
    }
  }

  bool pageable() const { return !allocation_; }
  bool on_host() const { return pageable() || allocation_->on_host(); }

  // What a copy between such ranges gives is undefined.
  void RequireNoPartialOverlap(const Range& other, size_t size) const {
    const auto [low, high] = std::minmax(address_, other.address_);
    if (low != high && high - low < size) Refuse("overlaps the copy's source");
  }

  uint8_t* data() const {
    if (pageable()) return reinterpret_cast<uint8_t*>(address_);
    if (!allocation_->live) {
      Fail(CUDA_ERROR_ILLEGAL_ADDRESS,
           Format("a copy or fill at 0x%" PRIx64 " is not ordered between the "
                  "allocation and its release",
                  address_));
    }
    return allocation_->data() + (address_ - allocation_->address);
  }

  uint8_t* shadow() const {
    if (on_host()) return nullptr;
    return allocation_->shadow() + (address_ - allocation_->address);
  }

 private:
  [[noreturn]] void Refuse(const char* why) const {
    Fail(CUDA_ERROR_INVALID_VALUE,
         Format("the range at 0x%" PRIx64 " %s", address_, why));
  }

  uint64_t address_;
  std::shared_ptr<Allocation> allocation_;
};

void Write(const Range& to, const uint8_t* data, const uint8_t* shadow,
           size_t size) {
  std::memmove(to.data(), data, size);
  if (!to.shadow()) return;
  if (shadow) {
    std::memmove(to.shadow(), shadow, size);
  } else {
    std::memset(to.shadow(), kDefined, size);
  }
}

void EnqueueCopy(Stream& stream, const Range& to, const Range& from,
                 size_t size) {
  to.RequireNoPartialOverlap(from, size);
  if (from.pageable() && !stream.capture) {
    // It is staged before the call returns, and arrives later.
    std::vector<uint8_t> staged(from.data(), from.data() + size);
    Enqueue(stream, {Action::kDevice, [to, staged = std::move(staged)] {
                       Write(to, staged.data(), nullptr, staged.size());
                     }});
    return;
  }
  Enqueue(stream, {Action::kDevice, [=] {
                     const uint8_t* data = from.data();
                     Write(to, data, from.shadow(), size);
                   }});
}

struct Endpoint {
  uint64_t address;
  Side side;
};

Endpoint Host(const void* memory) {
  return {reinterpret_cast<uint64_t>(memory), kHost};
}

CUresult CopyAsync(const char* name, Endpoint to, Endpoint from, size_t size,
                   CUstream handle) {
  return Call(name, [&] {
    const std::shared_ptr<Stream> stream = GetStream(handle);
    if (size == 0) return;
    EnqueueCopy(*stream, {to.address, size, to.side},
                {from.address, size, from.side}, size);
  });
}

CUresult Copy(const char* name, Endpoint to, Endpoint from, size_t size) {
  return Call(name, [&] {
    const std::shared_ptr<Stream> stream = GetStream(CU_STREAM_LEGACY);
    if (size == 0) return;
    RequireNoCaptureForbids();
    const Range target(to.address, size, to.side);
    const Range source(from.address, size, from.side);
    if (source.pageable()) Synchronize(*stream);
    EnqueueCopy(*stream, target, source, size);
    if (target.on_host() || (source.on_host() && !source.pageable())) {
      Synchronize(*stream);
    }
  });
}

template <typename T>
CUresult Fill(const char* name, CUdeviceptr address, T value, size_t count,
              CUstream handle) {
  return Call(name, [&] {
    const std::shared_ptr<Stream> stream = GetStream(handle);
    if (count == 0) return;
    Require(address % sizeof(T) == 0 && count <= SIZE_MAX / sizeof(T));
    const Range range(address, count * sizeof(T), kDevice);
    Enqueue(*stream,
            {Action::kDevice, [=] {
               std::fill_n(reinterpret_cast<T*>(range.data()), count, value);
               if (!range.shadow()) return;
               std::memset(range.shadow(), kDefined, count * sizeof(T));
             }});
  });
}

}  // namespace

KCALL_SIM_API CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return Copy(__func__, {to, kEither}, {from, kEither}, size);
}

KCALL_SIM_API CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from,
                                    size_t size) {
  return Copy(__func__, {to, kDevice}, Host(from), size);
}

KCALL_SIM_API CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return Copy(__func__, Host(to), {from, kDevice}, size);
}

KCALL_SIM_API CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from,
                                    size_t size) {
  return Copy(__func__, {to, kDevice}, {from, kDevice}, size);
}

KCALL_SIM_API CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext, CUdeviceptr from,
                                    CUcontext, size_t size) {
  return Copy(__func__, {to, kDevice}, {from, kDevice}, size);
}

KCALL_SIM_API CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from,
                                     size_t size, CUstream stream) {
  return CopyAsync(__func__, {to, kEither}, {from, kEither}, size, stream);
}

KCALL_SIM_API CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from,
                                         size_t size, CUstream stream) {
  return CopyAsync(__func__, {to, kDevice}, Host(from), size, stream);
}

KCALL_SIM_API CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from,
                                         size_t size, CUstream stream) {
  return CopyAsync(__func__, Host(to), {from, kDevice}, size, stream);
}

KCALL_SIM_API CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from,
                                         size_t size, CUstream stream) {
  return CopyAsync(__func__, {to, kDevice}, {from, kDevice}, size, stream);
}

KCALL_SIM_API CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext,
                                         CUdeviceptr from, CUcontext,
                                         size_t size, CUstream stream) {
  return CopyAsync(__func__, {to, kDevice}, {from, kDevice}, size, stream);
}

KCALL_SIM_API CUresult cuMemsetD8(CUdeviceptr to, unsigned char value,
                                  size_t count) {
  return Fill(__func__, to, value, count, CU_STREAM_LEGACY);
}

KCALL_SIM_API CUresult cuMemsetD16(CUdeviceptr to, unsigned short value,
                                   size_t count) {
  return Fill(__func__, to, value, count, CU_STREAM_LEGACY);
}

KCALL_SIM_API CUresult cuMemsetD32(CUdeviceptr to, unsigned value,
                                   size_t count) {
  return Fill(__func__, to, value, count, CU_STREAM_LEGACY);
}

KCALL_SIM_API CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value,
                                       size_t count, CUstream stream) {
  return Fill(__func__, to, value, count, stream);
}

KCALL_SIM_API CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value,
                                        size_t count, CUstream stream) {
  return Fill(__func__, to, value, count, stream);
}

KCALL_SIM_API CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value,
                                        size_t count, CUstream stream) {
  return Fill(__func__, to, value, count, stream);
}

}  // namespace kcall::sim
