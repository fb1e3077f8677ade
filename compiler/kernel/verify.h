// Checks a kernel against the rules in kernel.h. LLVM checks nothing as it is
// built, so a schedule's mistake would otherwise be a crash far from its cause.

#ifndef KCALL_COMPILER_KERNEL_VERIFY_H_
#define KCALL_COMPILER_KERNEL_VERIFY_H_

#include "absl/status/status.h"
#include "compiler/kernel/kernel.h"
#include "compiler/target.h"

namespace kcall::kernel {

absl::Status Verify(const Kernel& kernel, const Target& target);

}  // namespace kcall::kernel

#endif  // KCALL_COMPILER_KERNEL_VERIFY_H_
