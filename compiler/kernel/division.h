// Float division, correctly rounded unless fast math is on.

#ifndef KCALL_COMPILER_KERNEL_DIVISION_H_
#define KCALL_COMPILER_KERNEL_DIVISION_H_

#include "compiler/kernel/builder.h"

namespace kcall::kernel {

// a / b, in f32 or f64.
Reg EmitDivision(Reg a, Reg b);

}  // namespace kcall::kernel

#endif  // KCALL_COMPILER_KERNEL_DIVISION_H_
