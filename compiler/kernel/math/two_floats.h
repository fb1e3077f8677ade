// What ir/two_float.h needs in order to compute in a kernel. Products and
// quotients are only for a target with FMA. A pair may also be of f64, but then
// has only the arithmetic: Like and the math functions there are for f32.

#ifndef KCALL_COMPILER_KERNEL_MATH_TWO_FLOATS_H_
#define KCALL_COMPILER_KERNEL_MATH_TWO_FLOATS_H_

#include "compiler/ir/two_float.h"
#include "compiler/kernel/math/primitives.h"

namespace kcall::kernel {

using Pair = TwoFloat<Reg>;

inline Reg Fma(Reg a, Reg b, Reg c) { return Apply(Opcode::kFma, {a, b, c}); }

inline Reg PowerOfTwo(Reg n) {
  return FromExponentField(RoundProduct(n, 1, 127).bits);
}

Reg NearestExponent(Reg x);  // In logarithm.cc.

// exp(x) within 1 ULP, for a pair of f64. In exponential.cc.
Reg ExpOfPair(Pair x);

}  // namespace kcall::kernel

#endif  // KCALL_COMPILER_KERNEL_MATH_TWO_FLOATS_H_
