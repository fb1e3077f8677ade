// The logarithms, and the functions that are built on them.

#include <bit>
#include <cmath>
#include <numbers>

#include "compiler/coefficients/tables.h"
#include "compiler/kernel/math/functions.h"
#include "compiler/kernel/math/primitives.h"
#include "compiler/kernel/math/two_floats.h"

namespace kcall::kernel {
namespace {

// The bits that `value` has in the type of x.
int64_t BitsLike(Reg x, double value) {
  return IsF64(x) ? std::bit_cast<int64_t>(value)
                  : std::bit_cast<int32_t>(static_cast<float>(value));
}

// mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
struct Factors {
  Reg mantissa;
  Reg exponent;  // A signed integer of the same width.
};

Factors FactorNormal(Reg x) {
  const int64_t lowest = BitsLike(x, std::numbers::sqrt2 / 2);
  const Reg offset = Bitcast(x, SignedLike(x.dtype())) - lowest;
  const Reg fraction = offset & ((int64_t{1} << MantissaBits(x)) - 1);
  return {Bitcast(fraction + lowest, x.dtype()), offset >> MantissaBits(x)};
}

Factors FactorPositive(Reg x) {
  const int shift = MantissaBits(x);
  const Reg is_subnormal = x < SmallestNormal(x);
  const auto [mantissa, exponent] =
      FactorNormal(Select(is_subnormal, x * std::ldexp(1.0, shift), x));
  return {mantissa, Select(is_subnormal, exponent - shift, exponent)};
}

// log(1 + f), where 1 + f is a mantissa.
Reg MantissaLog(Reg f, Accuracy accuracy) {
  if (IsF64(f)) {
    // A polynomial in f would need three times the terms. The series' first
    // term, 2 s, is written as f - s f, so the error of s counts for little.
    const Reg s = f / (2.0 + f);
    const Reg square = s * s;
    return MulAdd(s, MulAdd(Polynomial(square, kLogF64), square, -f), f);
  }
  const Reg curve = accuracy == Accuracy::kFull ? Polynomial(f, kLog)
                                                : Polynomial(f, kCoarseLog);
  return MulAdd(curve, f * f, f);
}

// log((1 + f) * 2^exponent)
Reg ReducedLog(Reg f, Reg exponent, Accuracy accuracy) {
  const Reg log = MantissaLog(f, accuracy);
  return MulAdd(SmallIntegerToFloat(exponent), std::numbers::ln2, log);
}

// Adds the special cases to a logarithm of x. `ordinary` is the result for an x
// that is positive and finite.
Reg WithSpecialLogs(Reg x, Reg ordinary) {
  const Reg unless_positive =
      Select(x == 0.0, x.Like(-kInfinity), x.Like(kNaN));
  return Select(x > 0.0, Select(x == kInfinity, x, ordinary), unless_positive);
}

// log2(x) in f64. Pow needs the extra bits, since it multiplies this function's
// error by up to 128.
Reg WideLog2(Reg x) {
  const auto [mantissa, exponent] = FactorPositive(x);
  const Reg whole = WithSpecialLogs(x, Convert(exponent, DType::kF32));
  const Reg m = Convert(mantissa, DType::kF64);
  const Reg s = (m - 1.0) / (m + 1.0);
  return MulAdd(s, Polynomial(s * s, kWideLog2), Convert(whole, DType::kF64));
}

// 2^x, for an f64 that will be rounded to f32.
Reg WideExp2(Reg x) {
  x = Clamp(x, -200, 200);
  const Rounded n = RoundProduct(x, 1, 1023);
  const Reg r = x - n.value;
  return MulAdd(Polynomial(r, kWideExp2), r, 1.0) * FromExponentField(n.bits);
}

// log(x) to about 64 bits, for an f64 that is positive and finite. Pow
// multiplies this function's error by up to 745.
Pair LogOfF64(Reg x) {
  const auto [mantissa, exponent] = FactorPositive(x);
  const Reg f = mantissa - 1.0;
  const Reg s = f / (mantissa + 1.0);
  // What the rounding of s takes from the logarithm.
  const Reg lost = Fma(-s, f, f - (s + s)) / (1.0 + s);

  const Pair square = Pair::ExactProduct(s, s);
  const Reg higher_terms =
      MulAdd(Polynomial(square.hi, kPairLogF64), square.hi, kTwoThirdsParts[1]);
  const Pair tail =
      square * s * Pair::OrderedSum(x.Like(kTwoThirdsParts[0]), higher_terms);
  const Pair series = Pair::OrderedSum(s + s, tail.hi);

  const Reg n = SmallIntegerToFloat(exponent);
  const Pair sum = Pair::OrderedSum(n * kLn2Parts[0], series.hi);
  return {sum.hi,
          MulAdd(n, kLn2Parts[1], sum.lo + (series.lo + (tail.lo + lost)))};
}

// base^y, for a base that is not negative.
Reg PositivePower(Reg base, Reg y) {
  if (!IsF64(y) && TargetOf(y).has_f64) {
    return Convert(WideExp2(Convert(y, DType::kF64) * WideLog2(base)),
                   DType::kF32);
  }
  // With an exponent this large, the power of any base but 1 has long since
  // overflowed or underflowed, so clamping changes no result.
  const double huge = ByType(y, 0x1p40, 0x1p70);
  const Reg limited = Clamp(y, -huge, huge);
  const Reg power = IsF64(y) ? ExpOfPair(LogOfF64(base) * limited)
                             : Exp(Log(Pair::Of(base), 34) * limited, 28).hi;
  const Reg limit = Select(y < 0.0, 1.0 / base, base);
  return Select(((base > 0.0) & (base < kInfinity)) | IsNaN(y), power, limit);
}

// The last step of asinh(a) and acosh(a): log(1 + excess). For an `a` so large
// that `excess` may have overflowed, both functions are log(2 a) instead.
Reg AreaFunction(Reg a, Reg excess) {
  const Reg is_far = a > ByType(a, 0x1p26, 0x1p55);
  const Reg log = Log1p(Select(is_far, a, excess), Accuracy::kFull);
  return Select(is_far, log + std::numbers::ln2, log);
}

}  // namespace

Reg NearestExponent(Reg x) {
  return Convert(FactorPositive(x).exponent, DType::kF32);
}

Reg Log(Reg x, Accuracy accuracy) {
  const auto [mantissa, exponent] = FactorPositive(x);
  return WithSpecialLogs(x, ReducedLog(mantissa - 1.0, exponent, accuracy));
}

Reg Log1p(Reg x, Accuracy accuracy) {
  const Reg sum = 1.0 + x;
  const auto [mantissa, exponent] = FactorNormal(sum);
  // Adds back the rounding error of 1 + x, scaled as the mantissa was.
  const Reg lost = x - (sum - 1.0);
  const Reg shift = Min(exponent, exponent.Like(Bias(x) - 1))
                    << MantissaBits(x);
  const Reg f =
      MulAdd(lost, Bitcast(BitsLike(x, 1) - shift, x.dtype()), mantissa - 1.0);
  return WithSpecialLogs(sum, CopySign(ReducedLog(f, exponent, accuracy), x));
}

Reg Log2(Reg x, Accuracy accuracy) {
  const auto [mantissa, exponent] = FactorPositive(x);
  const Reg log = MantissaLog(mantissa - 1.0, accuracy);
  return WithSpecialLogs(
      x, MulAdd(log, std::numbers::log2e, SmallIntegerToFloat(exponent)));
}

Reg Asinh(Reg x) {
  const Reg a = Abs(x);
  const Reg root = Sqrt(MulAdd(a, a, 1.0));
  return CopySign(AreaFunction(a, MulAdd(a, a / (1.0 + root), a)), x);
}

Reg Acosh(Reg x) {
  const Reg t = x - 1.0;
  const Reg area = AreaFunction(x, t + Sqrt(MulAdd(t, t, t + t)));
  return Select(x < 1.0, x.Like(kNaN), area);
}

Reg Atanh(Reg x) {
  const Reg a = Abs(x);
  const Reg twice = a + a;
  const Reg ratio = twice / (1.0 - a);
  // For a small `a`, this form is less sensitive to the rounding error in
  // 1 - a.
  const Reg excess = Select(a < 0.5, MulAdd(ratio, a, twice), ratio);
  const Reg area = CopySign(0.5 * Log1p(excess, Accuracy::kFull), x);
  return Select(a > 1.0, x.Like(kNaN), area);
}

Reg Pow(Reg x, Reg y) {
  // Pairs need FMA.
  if (IsF64(x) && !TargetOf(x).has_fma) return Call(Op::kPower, {x, y});
  const Reg base = Abs(x);
  const Reg magnitude = PositivePower(base, y);
  const Reg is_whole = IsWhole(y);
  const Reg is_odd = is_whole & ~IsEven(y);
  const Reg is_one =
      (y == 0.0) | (x == 1.0) | ((base == 1.0) & (Abs(y) == kInfinity));
  const Reg is_undefined = (x < 0.0) & (x > -kInfinity) & ~is_whole;
  const Reg power = Select(is_odd, CopySign(magnitude, x), magnitude);
  return Select(is_one, x.Like(1.0), Select(is_undefined, x.Like(kNaN), power));
}

}  // namespace kcall::kernel
