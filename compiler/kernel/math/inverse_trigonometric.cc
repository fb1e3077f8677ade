// asin, acos, atan and atan2. Each result is computed as a small angle plus a
// whole number of right angles.

#include <numbers>

#include "compiler/coefficients/tables.h"
#include "compiler/kernel/math/functions.h"
#include "compiler/kernel/math/primitives.h"

namespace kcall::kernel {
namespace {

// `count` is 0, 1 or 2, so its products are exact.
Reg PlusRightAngles(Reg angle, Reg count) {
  const double high = ByType(angle, std::numbers::pi_v<float>, kPiParts[0]);
  const double low = ByType(angle, std::numbers::pi - high, kPiParts[1]);
  return MulAdd(count, high / 2, MulAdd(count, low / 2, angle));
}

// asin(a) if a <= 1/2, and acos(a) otherwise. `is_large` is a > 1/2.
Reg SmallArc(Reg a, Reg is_large) {
  const Reg square = Select(is_large, MulAdd(a, a.Like(-0.5), 0.5), a * a);
  const Reg sine = Select(is_large, Sqrt(square), a);
  const Reg arc =
      MulAdd(Polynomial(square, kAsin, kAsinF64), square * sine, sine);
  return Select(is_large, arc + arc, arc);
}

// atan(t), for 0 <= t <= 1.
Reg ReducedAtan(Reg t) {
  const Reg square = t * t;
  return MulAdd(Polynomial(square, kAtan, kAtanF64), square * t, t);
}

}  // namespace

Reg Asin(Reg x) {
  const Reg a = Abs(x);
  const Reg is_large = a > 0.5;
  const Reg arc = SmallArc(a, is_large);
  return CopySign(Select(is_large, PlusRightAngles(-arc, x.Like(1.0)), arc), x);
}

Reg Acos(Reg x) {
  const Reg a = Abs(x);
  const Reg is_large = a > 0.5;
  const Reg arc = CopySign(SmallArc(a, is_large), x);
  const Reg ends = Select(x < 0.0, x.Like(2.0), x.Like(0.0));
  const Reg count = Select(is_large, ends, x.Like(1.0));
  return PlusRightAngles(Select(is_large, arc, -arc), count);
}

Reg Atan(Reg x) {
  const Reg a = Abs(x);
  const Reg is_steep = a > 1.0;
  const Reg angle = ReducedAtan(Select(is_steep, 1.0 / a, a));
  return CopySign(Select(is_steep, PlusRightAngles(-angle, x.Like(1.0)), angle),
                  x);
}

Reg Atan2(Reg y, Reg x) {
  const Reg height = Abs(y);
  const Reg width = Abs(x);
  const Reg is_steep = height > width;
  const Reg smaller = Select(is_steep, width, height);
  const Reg ratio = smaller / Select(is_steep, height, width);
  // Two zeros, or two infinities, have no quotient.
  const Reg tie = Select(width == 0.0, x.Like(0.0), x.Like(1.0));
  const Reg angle = ReducedAtan(Select(height == width, tie, ratio));
  const Reg is_left = Bitcast(x, SignedLike(x.dtype())) < 0;
  const Reg ends = Select(is_left, x.Like(2.0), x.Like(0.0));
  const Reg count = Select(is_steep, x.Like(1.0), ends);
  return CopySign(
      PlusRightAngles(Select(is_steep ^ is_left, -angle, angle), count), y);
}

}  // namespace kcall::kernel
