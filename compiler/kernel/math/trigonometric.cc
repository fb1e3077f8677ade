// Sine and cosine, as the sine of an angle within a quarter turn of zero.

#include <numbers>

#include "compiler/coefficients/tables.h"
#include "compiler/kernel/math/functions.h"
#include "compiler/kernel/math/primitives.h"

namespace kcall::kernel {
namespace {

// Beyond this, an angle needs more digits of pi than are used here.
constexpr double kLargestInlineAngle = 0x1p17;

// x - turns * pi, where `turns` is a multiple of one half.
Reg Remainder(Reg x, Reg turns) {
  if (TargetOf(x).has_fma) {
    for (double part : {0x1.921fb6p1, -0x1.777a5cp-24, -0x1.ee59dap-49}) {
      x = MulAdd(turns, -part, x);
    }
    return x;
  }
  // The first part is short enough for its product to be exact.
  const Reg wide = Convert(turns, DType::kF64);
  return Convert(Convert(x, DType::kF64) - wide * 0x1.921fb544p1 -
                     wide * 0x1.0b4611a626331p-33,
                 DType::kF32);
}

// sin(r), negated where the top bit of `sign` is set.
Reg ReducedSin(Reg r, Reg sign) {
  const Reg square = r * r;
  const Reg sine = MulAdd(Polynomial(square, kSin), square * r, r);
  return Bitcast(Bits(Clamp(sine, -1, 1)) ^ sign, DType::kF32);
}

// Asks the library for the lanes of `x` that are too large for `result`.
Reg WithHugeAngles(Op function, Reg x, Reg result) {
  const Reg is_huge = Abs(x) > kLargestInlineAngle;
  const Variable mended(result);
  x.builder().If(AnyLane(is_huge), [&] {
    mended.Set(Select(is_huge, Call(function, {x}), result));
  });
  return mended.Get();
}

}  // namespace

Reg Sin(Reg x) {
  const Reg a = Abs(x);
  const Rounded n = RoundProduct(a, std::numbers::inv_pi);
  const Reg sign = (n.bits << 31) ^ (Bits(x) & SignMask(DType::kF32));
  return WithHugeAngles(Op::kSin, x, ReducedSin(Remainder(a, n.value), sign));
}

Reg Cos(Reg x) {
  const Reg a = Abs(x);
  const Rounded n =
      RoundProduct(a + std::numbers::pi / 2, std::numbers::inv_pi);
  const Reg r = Remainder(a, n.value - 0.5);
  return WithHugeAngles(Op::kCos, x, ReducedSin(r, n.bits << 31));
}

}  // namespace kcall::kernel
