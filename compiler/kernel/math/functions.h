// The math functions as inline vector code, for targets whose library is scalar
// or not accurate enough. Each takes any f32, and on a CPU any f64. It keeps
// the function's bounds, its special values and the sign of zero.
// docs/numerics.md has their measured errors.

#ifndef KCALL_COMPILER_KERNEL_MATH_FUNCTIONS_H_
#define KCALL_COMPILER_KERNEL_MATH_FUNCTIONS_H_

#include <cstdint>

#include "compiler/kernel/builder.h"

namespace kcall::kernel {

enum class Accuracy : uint8_t {
  kFull,    // 4 ULP
  kCoarse,  // For an f32 that will be rounded to 8 bits or fewer.
};

// cube_root.cc
Reg Cbrt(Reg x);

// exponential.cc
Reg Exp(Reg x, Accuracy accuracy);
Reg Exp2(Reg x, Accuracy accuracy);
Reg Expm1(Reg x);
Reg Logistic(Reg x);
Reg Sinh(Reg x);
Reg Cosh(Reg x);
Reg Tanh(Reg x, Accuracy accuracy);
Reg Erf(Reg x, Accuracy accuracy);
Reg Erfc(Reg x, Accuracy accuracy);

// inverse_trigonometric.cc
Reg Asin(Reg x);
Reg Acos(Reg x);
Reg Atan(Reg x);
Reg Atan2(Reg y, Reg x);

// logarithm.cc
Reg Log(Reg x, Accuracy accuracy);
Reg Log1p(Reg x, Accuracy accuracy);
Reg Log2(Reg x, Accuracy accuracy);
Reg Asinh(Reg x);
Reg Acosh(Reg x);
Reg Atanh(Reg x);
Reg Pow(Reg x, Reg y);

// trigonometric.cc
Reg Sin(Reg x);
Reg Cos(Reg x);
Reg Tan(Reg x);

}  // namespace kcall::kernel

#endif  // KCALL_COMPILER_KERNEL_MATH_FUNCTIONS_H_
