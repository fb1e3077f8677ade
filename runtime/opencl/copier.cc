#include "runtime/opencl/copier.h"

#include "absl/cleanup/cleanup.h"
#include "runtime/opencl/addresses.h"
#include "support/status.h"

namespace kcall::opencl {
namespace {

// Each work item moves one unit. `axes` is StridedCopy::axes.
constexpr const char* kSource = R"(
kernel void strided_copy(global const char* from, global char* to,
                         global const long* axes, long rank, long unit_bytes,
                         long from_offset, long to_offset, long axes_offset) {
  long rest = get_global_id(0);
  for (long i = 0; i < rank; ++i, axes += 3) {
    const long position = rest % axes[0];
    rest /= axes[0];
    from_offset += position * axes[1];
    to_offset += position * axes[2];
  }
  for (long i = 0; i < unit_bytes; ++i) {
    to[to_offset + i] = from[from_offset + i];
  }
}
)";

}  // namespace

absl::Status Copier::Copy(const StridedCopy& copy, cl_command_queue queue) {
  if (copy.is_flat()) {
    const Location from = Locate(copy.from), to = Locate(copy.to);
    return KCALL_CL(clEnqueueCopyBuffer, queue,
                    static_cast<cl_mem>(from.handle),
                    static_cast<cl_mem>(to.handle), from.offset, to.offset,
                    copy.bytes(), 0, nullptr, nullptr);
  }
  KCALL_ASSIGN_OR_RETURN(Kernel* const kernel, StridedKernel());
  KCALL_ASSIGN_OR_RETURN(
      const Owned<cl_mem> axes,
      context_.CreateBuffer(copy.rank * sizeof copy.axes[0], copy.axes));
  const absl::Cleanup forget = [&] { Forget(axes.get()); };
  const uint64_t arguments[] = {
      reinterpret_cast<uintptr_t>(copy.from),
      reinterpret_cast<uintptr_t>(copy.to),
      reinterpret_cast<uintptr_t>(AddressOf(axes.get())),
      static_cast<uint64_t>(copy.rank), static_cast<uint64_t>(copy.unit_bytes)};
  return kernel->Launch(queue, copy.units, /*threads=*/0, arguments,
                        /*num_buffers=*/3);
}

absl::StatusOr<Kernel*> Copier::StridedKernel() {
  const std::lock_guard lock(mutex_);
  if (!strided_) {
    const char* source = kSource;
    KCALL_ASSIGN_OR_RETURN(
        const Owned<cl_program> program,
        KCALL_CL_CREATE(clCreateProgramWithSource, context_.handle.get(), 1,
                        &source, nullptr));
    KCALL_RETURN_IF_ERROR(context_.Build(program.get(), ""));
    KCALL_ASSIGN_OR_RETURN(strided_,
                           Kernel::Create(program.get(), "strided_copy"));
  }
  return strided_.get();
}

}  // namespace kcall::opencl
