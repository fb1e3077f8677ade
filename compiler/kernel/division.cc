// A CUDA GPU has no instruction that divides. It works out a reciprocal for
// each quotient, which is most of the work. Where many f32 quotients have one
// divisor, such as a row's sum, they share y = RN(1 / b) instead:
//
//   q0 = RN(a * y)      r = RN(a - b * q0)      q = RN(q0 + r * y)
//
// Then q = RN(a / b), if nothing underflows or overflows. To see why, scale a
// and b into [1, 2), and let u = 2^-24 and Q = a / b. As |y - 1 / b| <= u / 2,
// e = 1 - b * y is at most b * u / 2 in size. If r is exact, the last sum is
// Q - e * (Q - q0). It rounds as Q does if that error is less than the distance
// d from Q to the nearest midpoint m between floats.
//
//  - a < b. Floats near Q are u apart. a - b * m is a multiple of u^2 and is
//    not 0, so d >= u^2 / b. Also |Q - q0| <= (a + 1) * u / 2.
//     - If q0 is next to m, then |Q - q0| <= u / 2 + d <= u. So r, a multiple
//       of 2 * u^2 below 2 * u, is exact. The error is at most
//       (b * u / 2) * (u / 2 + d), which is below d because b <= 2 - 2 * u.
//     - Otherwise q0 is at least 3 * u / 2 from m, so d >= (2 - a) * u / 2. The
//       error is below 1.5 * u^2, and rounding r adds at most 2 * u^2. That is
//       below d if a <= 2 - 8 * u. The three pairs left are in the tests.
//  - a > b. Floats near Q are 2 * u apart, and |a * y - Q| < u. So q0 is next
//    to Q, and the first case holds with each distance doubled.
//  - a = b. Then r is exact, and the sum is within u^2 of 1.

#include "compiler/kernel/division.h"

#include <cmath>
#include <optional>

#include "compiler/kernel/math/primitives.h"

namespace kcall::kernel {
namespace {

// With fewer, the reciprocal and its range take as long as they save. And a
// scalar quotient is often the same for a whole row, but LLVM would not merge
// copies of it that have branches.
constexpr int kLeastSharingLanes = 4;

bool SharesReciprocal(Reg a, Reg b) {
  Builder& builder = a.builder();
  if (builder.target().family != Target::Family::kCuda ||
      a.dtype() != DType::kF32 || builder.fast_math() ||
      builder.kernel().is_fallback || b.lanes() > 1 ||
      a.lanes() < kLeastSharingLanes) {
    return false;
  }
  const std::optional<Scalar> constant = b.AsConstant();
  if (!constant) return true;
  // LLVM turns a division by a power of two into one multiplication.
  int exponent;
  return std::abs(std::frexp(constant->ToDouble(), &exponent)) != 0.5;
}

// All that depends on `b` alone is the same code for each vector of a row, so
// LLVM keeps one copy of it.
Reg DivideByShared(Reg a, Reg b) {
  const Reg reciprocal = 1.0 / b;
  const Reg estimate = a * reciprocal;
  const Reg refined = MulAdd(MulAdd(-b, estimate, a), reciprocal, estimate);

  // One comparison of the result finds all that the proof leaves out. The
  // remainder is a multiple of 2^-47 * |a| or more, so it cannot underflow if
  // |a| is about 2^-100 or more. An infinite estimate makes the result NaN.
  const Reg has_normal_reciprocal = (Abs(b) >= 0x1p-126) & (Abs(b) <= 0x1p126);
  const Reg least =
      Select(has_normal_reciprocal,
             AtLeast(Abs(reciprocal) * 0x1p-100, 0x1p-120), b.Like(kNaN));
  const Reg is_proved = Abs(refined) >= least;

  Builder& builder = a.builder();
  const Variable quotient(refined);
  builder.If(AnyLane(~is_proved), [&] {
    // Zeros are common under a mask, and CUDA's division is slowest for them.
    const Reg is_zero = (a == 0.0) & has_normal_reciprocal;
    builder.If(
        AnyLane(~(is_proved | is_zero)), [&] { quotient.Set(a / b); },
        [&] { quotient.Set(CopySign(refined, estimate)); });
  });
  return quotient.Get();
}

}  // namespace

Reg EmitDivision(Reg a, Reg b) {
  return SharesReciprocal(a, b) ? DivideByShared(a, b) : a / b;
}

}  // namespace kcall::kernel
