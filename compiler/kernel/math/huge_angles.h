// Range reduction for f64 angles of any size. The C library's is not exact
// enough: glibc's sine of a huge angle near a multiple of pi can be 100,000 ULP
// off.

#ifndef KCALL_COMPILER_KERNEL_MATH_HUGE_ANGLES_H_
#define KCALL_COMPILER_KERNEL_MATH_HUGE_ANGLES_H_

#include "compiler/kernel/builder.h"

namespace kcall::kernel {

// The angle rest + count * pi / 2, where |rest| is at most about pi / 4.
struct Quadrant {
  Reg rest;
  Reg count;  // An integer, of which only the two lowest bits are right.
};

// For any finite f64 from 2^20 up. Other lanes give some value. CPUs only.
Quadrant QuadrantOfHugeAngle(Reg angle);

}  // namespace kcall::kernel

#endif  // KCALL_COMPILER_KERNEL_MATH_HUGE_ANGLES_H_
