// A user's own PTX or cubin as a custom call.

#ifndef KCALL_FFI_CUSTOM_CALL_CUDA_KERNEL_H_
#define KCALL_FFI_CUSTOM_CALL_CUDA_KERNEL_H_

#include "absl/status/status.h"
#include "kcall/kcall.h"

namespace kcall {

// Needs no driver until the kernel is first prepared or called.
absl::Status RegisterCudaKernel(const kcall_cuda_kernel& kernel);

}  // namespace kcall

#endif  // KCALL_FFI_CUSTOM_CALL_CUDA_KERNEL_H_
