// sin, cos and tan. In f32, range reduction turns sin and cos into the sine of
// an angle within pi/2 of zero. Otherwise it gives an angle within pi/4.

#include <cstdint>
#include <numbers>

#include "compiler/coefficients/tables.h"
#include "compiler/kernel/math/functions.h"
#include "compiler/kernel/math/huge_angles.h"
#include "compiler/kernel/math/primitives.h"

namespace kcall::kernel {
namespace {

// Beyond this, an angle needs more digits of pi than are used here.
double LargestInlineAngle(Reg x) {
  return ByType(x, 0x1p17, TargetOf(x).has_fma ? 0x1p40 : 0x1p20);
}

Reg MinusParts(Reg x, Reg turns, absl::Span<const double> parts_of_pi) {
  for (double part : parts_of_pi) x = MulAdd(turns, -part, x);
  return x;
}

// x - turns * pi, where `turns` is a multiple of one half.
Reg Remainder(Reg x, Reg turns) {
  if (TargetOf(x).has_fma) {
    constexpr double kF32Parts[] = {0x1.921fb6p1, -0x1.777a5cp-24,
                                    -0x1.ee59dap-49};
    return MinusParts(x, turns, IsF64(x) ? kPiParts : kF32Parts);
  }
  // All but the last of these have exact products with `turns`.
  if (IsF64(x)) return MinusParts(x, turns, kShortPiParts);
  // pi is split in two, and the first part has few enough bits for its product
  // with `turns` to be exact.
  const Reg wide = Convert(turns, DType::kF64);
  return Convert(Convert(x, DType::kF64) - wide * 0x1.921fb544p1 -
                     wide * 0x1.0b4611a626331p-33,
                 DType::kF32);
}

// x, negated where the top bit of the integer `bits` is set.
Reg TimesSignOf(Reg x, Reg bits) {
  return Bitcast(Bits(x) ^ (bits & SignMask(x.dtype())), x.dtype());
}

// sin(r), negated where the top bit of `sign` is set.
Reg ReducedSin(Reg r, Reg sign) {
  const Reg square = r * r;
  const Reg sine = MulAdd(Polynomial(square, kSin), square * r, r);
  return Bitcast(Bits(Clamp(sine, -1, 1)) ^ sign, DType::kF32);
}

// tan(r), or -1 / tan(r) where `is_odd`.
Reg ReducedTan(Reg r, Reg is_odd) {
  const Reg square = r * r;
  const Reg tangent = MulAdd(Polynomial(square, kTan, kTanF64), square * r, r);
  return Select(is_odd, -1.0 / tangent, tangent);
}

// sin(rest + count * pi / 2) in f64. One polynomial up to pi/2, as in f32,
// would be a little cheaper. But it is 2 ULP off where the result is near 1,
// and a sine and a cosine of one angle could share no work.
Reg SinOfSum(Reg rest, Reg count) {
  const Reg square = rest * rest;
  const Reg sine = MulAdd(Polynomial(square, kSinF64), square * rest, rest);
  const Reg cosine = MulAdd(Polynomial(square, kCosF64), square, 1.0);
  return TimesSignOf(Select((count & 1) != 0, cosine, sine), count << 62);
}

// function(x), given the quadrant of |x|. In f32, the function must be tan.
Reg InQuadrant(Op function, Reg x, const Quadrant& quadrant) {
  const auto [rest, count] = quadrant;
  if (function == Op::kCos) return SinOfSum(rest, count + 1);
  return TimesSignOf(function == Op::kSin ? SinOfSum(rest, count)
                                          : ReducedTan(rest, (count & 1) != 0),
                     Bits(x));
}

// Moves the top bit of a u64 to the top bit of a u32, whose other bits are 0.
Reg TopBit(Reg bits) { return Convert(bits >> 63, DType::kU32) << 31; }

// a / pi modulo 2, as a u64 with 63 bits of fraction, for a huge angle a > 0.
// This is Payne and Hanek's method: the exponent picks the 96 bits of 1 / pi
// that matter, since higher ones add whole turns and lower ones too little.
Reg HalfTurns(Reg a) {
  // 2^200 / pi, lowest word first.
  constexpr uint64_t kInversePi[] = {0xb14acc9e21c820ff, 0x13abe8fa9a6ee06d,
                                     0x7cc1b727220a94fe, 0x51};
  const Reg bits = Convert(Bits(a), DType::kU64);
  const Reg mantissa = (bits & 0x7fffff) | 0x800000;
  const Reg first_bit = 255 - (bits >> 23);
  const auto word = [&](int i) {
    return Select(first_bit < 64, bits.Like(kInversePi[i]),
                  bits.Like(kInversePi[i + 1]));
  };
  const Reg shift = first_bit & 63;
  const auto window = [&](int i) {
    const Reg below = word(i) >> shift;
    return below | (word(i + 1) << 1 << (63 - shift));
  };
  const Reg low = window(0);
  const Reg high = (window(1) << 32) | (low >> 32);
  return mantissa * high + ((mantissa * (low & 0xffffffff)) >> 32);
}

// The angle unit * fraction / 2^64 in f32, with `fraction` read as a signed
// integer.
Reg FractionOf(double unit, Reg fraction) {
  // The shift leaves two bits of headroom, so that `high` can be converted back
  // to i64 even if it was rounded up.
  const Reg whole = Bitcast(fraction, DType::kI64) >> 2;
  const Reg high = Convert(whole, DType::kF32);
  const Reg low = Convert(whole - Convert(high, DType::kI64), DType::kF32);
  const double step = unit * 0x1p-62;
  const double step_high = static_cast<float>(step);
  return MulAdd(high, step_high,
                MulAdd(high, step - step_high, low * step_high));
}

Reg OfHugeAngle(Op function, Reg x) {
  if (IsF64(x)) return InQuadrant(function, x, QuadrantOfHugeAngle(Abs(x)));
  // Only a CPU calls its library. OpenCL's tangent may be off by 5 ULP, and a
  // driver's functions may use f64.
  if (!TargetOf(x).is_gpu()) return Call(function, {x});
  constexpr uint64_t kRightAngle = uint64_t{1} << 62;
  const Reg sign = Bits(x) & SignMask(DType::kF32);
  Reg turns = HalfTurns(Abs(x));
  if (function == Op::kTan) {
    const Reg is_odd = ((turns + kRightAngle / 2) & kRightAngle) != 0;
    const Reg r = FractionOf(std::numbers::pi / 2, turns << 2);
    return Bitcast(Bits(ReducedTan(r, is_odd)) ^ sign, DType::kF32);
  }
  if (function == Op::kCos) turns = turns + kRightAngle;
  const Reg flips = TopBit(turns + kRightAngle);
  const Reg r = FractionOf(std::numbers::pi, turns << 1);
  return ReducedSin(r, function == Op::kCos ? flips : flips ^ sign);
}

// Recomputes `result` by a slower method in the lanes where `x` is too large
// for the inline range reduction.
Reg WithHugeAngles(Op function, Reg x, Reg result) {
  const Reg a = Abs(x);
  const Reg is_huge = a > LargestInlineAngle(x);
  const Variable mended(result);
  x.builder().If(AnyLane(is_huge), [&] {
    const Reg slow =
        Select(a == kInfinity, x.Like(kNaN), OfHugeAngle(function, x));
    mended.Set(Select(is_huge, slow, result));
  });
  return mended.Get();
}

Reg ByQuadrant(Op function, Reg x) {
  const Reg a = Abs(x);
  const Rounded n = RoundProduct(a, 2 * std::numbers::inv_pi);
  const Quadrant quadrant{Remainder(a, n.value * 0.5), n.bits};
  return WithHugeAngles(function, x, InQuadrant(function, x, quadrant));
}

}  // namespace

Reg Sin(Reg x) {
  if (IsF64(x)) return ByQuadrant(Op::kSin, x);
  const Reg a = Abs(x);
  const Rounded n = RoundProduct(a, std::numbers::inv_pi);
  const Reg sign = (n.bits << 31) ^ (Bits(x) & SignMask(DType::kF32));
  return WithHugeAngles(Op::kSin, x, ReducedSin(Remainder(a, n.value), sign));
}

Reg Cos(Reg x) {
  if (IsF64(x)) return ByQuadrant(Op::kCos, x);
  const Reg a = Abs(x);
  const Rounded n =
      RoundProduct(a + std::numbers::pi / 2, std::numbers::inv_pi);
  const Reg r = Remainder(a, n.value - 0.5);
  return WithHugeAngles(Op::kCos, x, ReducedSin(r, n.bits << 31));
}

Reg Tan(Reg x) { return ByQuadrant(Op::kTan, x); }

}  // namespace kcall::kernel
