#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/coefficients/tables.h"
#include "compiler/kernel/math/special.h"
#include "compiler/kernel/math/two_floats.h"

namespace kcall::kernel::f32 {
namespace {

using std::numbers::pi;

// Below this, gamma(x) is 1 / x to f32's precision.
constexpr double kTiny = 0x1p-30;

class PairVariable {
 public:
  PairVariable(Pair initial, int lanes)
      : hi_(Splat(initial.hi, lanes)), lo_(Splat(initial.lo, lanes)) {}
  Pair Get() const { return {hi_.Get(), lo_.Get()}; }
  void Set(Pair value) const {
    hi_.Set(value.hi);
    lo_.Set(value.lo);
  }

 private:
  Variable hi_;
  Variable lo_;
};

// Runs `body` on x, x + 1... x + (count - 1).
void ForEachStep(Pair x, int count, absl::FunctionRef<void(Pair)> body) {
  Repeat(x.hi.builder().Int(DType::kI32, count),
         [&](Reg k) { body(x + Convert(k, DType::kF32)); });
}

// sin(pi x) / pi, for |x| <= 1/2.
Pair SinPiOverPi(Pair x) {
  return x * Series(x * x, 0.25, kTwoFloatBits, SincSeries(11));
}

// log(gamma(x) / divisor), for x > 0. It is NaN if it overflows.
Pair LogGammaOver(Pair x, Pair divisor) {
  const Reg shifts = x.hi < kShift;
  const PairVariable product(divisor, x.hi.lanes());
  ForEachStep(x, kShift, [&](Pair step) { product.Set(product.Get() * step); });
  divisor = Select(shifts, product.Get(), divisor);
  x = Select(shifts, x + x.Like(kShift), x);

  // Stirling's series.
  const Pair inverse = x.Like(1) / x;
  const Pair tail = inverse * Series(inverse * inverse, 1.0 / (kShift * kShift),
                                     40, StirlingSeries(kBernoulliCount));
  const Pair log = Log(x);
  const Pair head = (log + x.Like(-1)) * (x + x.hi.Like(-0.5));
  return head - Log(divisor) + (tail + x.Like(std::log(2 * pi) / 2 - 0.5));
}

Pair PositiveDigamma(Pair x) {
  const Pair one = x.Like(1);
  const PairVariable steps(x.Like(0), x.hi.lanes());
  ForEachStep(x, kShift,
              [&](Pair step) { steps.Set(steps.Get() + one / step); });
  const Pair shifted = x + x.hi.Like(kShift);
  const Pair inverse = one / shifted;
  const Pair square = inverse * inverse;
  const Pair tail = square * Series(square, 1.0 / (kShift * kShift), 36,
                                    Coefficients(kBernoulliCount, [](int k) {
                                      return kBernoulli[k] / (2 * k + 2);
                                    }));
  const Pair small = inverse.Scaled(x.hi.Like(0.5)) + tail;
  return Log(shifted) - small - steps.Get();
}

// The sum of (base / (q + k))^s over k >= 0, times `unit`, for s > 1 and
// q >= base > 0. It follows the Euler-Maclaurin formula.
Pair RelativeZeta(Reg s, Pair q, Pair log_base, Reg unit) {
  const int lanes = std::max(s.lanes(), q.hi.lanes());
  const PairVariable sum(q.Like(0), lanes);
  const PairVariable last(q.Like(0), lanes);
  ForEachStep(q, kShift + 1, [&](Pair step) {
    sum.Set(sum.Get() + last.Get());
    last.Set(Exp((log_base - Log(step)) * s));
  });
  const Pair start = q + s.Like(kShift);
  const Pair integral = start.Scaled(unit) / Pair::ExactSum(s, s.Like(-1.0));
  const Pair tail =
      integral +
      Pair::ExactSum(s.Like(0.5), ZetaCorrection(s, start.hi)).Scaled(unit);
  // The correction can overflow only where the last term is negligible, so the
  // tail is dropped there.
  const Pair rest =
      Select(last.Get().hi < 0x1p-60, q.Like(0), last.Get() * tail);
  return sum.Get().Scaled(unit) + rest;
}

// exp(log_factor) * zeta(s, q). Either factor alone may be out of f32's range,
// so the terms are summed relative to the largest, and scaled as logarithms.
Reg ScaledZeta(Reg s, Reg is_even, Reg q, Pair log_factor) {
  const Reg power = AtMost(s, 0x1p100);
  const Reg floor = Floor(q);
  const Reg to_pole = Abs(q - RoundEven(q));
  // Half-way between two poles, the largest terms of an odd power cancel.
  const Reg cancels = (q < 0.0) & ~is_even & (to_pole == 0.5);
  const Reg reflects = (q < 0.0) & ~cancels;
  const Pair beyond = Pair::ExactSum(q.Like(1.0), -q);
  const Pair first =
      Select(cancels, beyond,
             Select(reflects, Pair::ExactSum(q, -floor), Pair::Of(q)));
  const Pair log_base = Log(Select(reflects, Pair::Of(to_pole), first));
  // The sum is about q / (s - 1), which might overflow.
  const Reg is_far = q > 0x1p64;
  const Reg unit = Select(is_far, q.Like(0x1p-64), q.Like(1.0));

  // Up to sign, the terms with q + k < 0 equal a finite run of terms with
  // positive bases. That run is the difference of two more zeta sums.
  const Pair mirror = Pair::ExactSum(floor + 1.0, -q);
  const Reg sign = Select(is_even, q.Like(1.0), q.Like(-1.0));
  const PairVariable total(first.Like(0), std::max(s.lanes(), q.lanes()));
  Builder& builder = q.builder();
  const Reg any_reflects = AnyLane(reflects);
  // The trip count is a constant, to avoid a fault in PoCL 7.1. If a loop runs
  // at least once and contains another loop, PoCL gives all of a block's
  // threads the same trip count.
  Repeat(builder.Int(DType::kI32, 3), [&](Reg i) {
    builder.If((i == 0) | any_reflects, [&] {
      const Pair start = Select(i == 0, first, Select(i == 1, mirror, beyond));
      const Pair sum = RelativeZeta(power, start, log_base, unit);
      const Pair more = total.Get() + sum.Scaled(Select(i == 1, sign, -sign));
      total.Set(Select(i == 0, sum, Select(reflects, more, total.Get())));
    });
  });

  const Pair sum = total.Get();
  const Pair log_unit =
      Select(is_far, sum.Like(-64 * std::numbers::ln2), sum.Like(0));
  const Pair log_largest = log_factor - log_base * power;
  const Reg size = Exp(Log(Abs(sum)) - log_unit + log_largest, 28).hi;
  Reg result = Select(sum.hi < 0.0, -size, size);
  // A huge power magnifies the logarithms' errors until the sum is useless, but
  // then the largest term alone is far out of range.
  constexpr double kOutOfRange = 250;
  const Reg overflows = ~reflects & (log_largest.hi > kOutOfRange);
  const Reg vanishes =
      (log_largest.hi < -kOutOfRange) | (sum.hi == 0.0) | (q == kInfinity);
  result = Select(vanishes, q.Like(0.0),
                  Select(overflows, q.Like(kInfinity), result));
  return WithZetaPoles(s, is_even, q, result);
}

}  // namespace

Reg Lgamma(Reg x) {
  // gamma(x) gamma(1 - x) = pi / sin(pi x)
  const Reg reflects = x < -kTiny;
  const Pair sine = SinPiOverPi(Pair::Of(Abs(x - RoundEven(x))));
  const Pair one = sine.Like(1);
  const Pair positive =
      Select(reflects, Pair::ExactSum(one.hi, -x), Pair::Of(Abs(x)));
  const Reg log = LogGammaOver(positive, Select(reflects, one / sine, one)).hi;
  const Reg is_infinite = ((x <= 0.0) & IsWhole(x)) | (IsNaN(log) & (x > 0.0));
  const Reg result =
      Select(is_infinite, x.Like(kInfinity), Select(reflects, -log, log));
  return WithRoots(x, kLgammaRoots, result);
}

Reg Digamma(Reg x) {
  // digamma(x) = digamma(1 - x) - pi cot(pi x)
  const Reg reflects = x < 0.0;
  const Pair positive = PositiveDigamma(
      Select(reflects, Pair::ExactSum(x.Like(1.0), -x), Pair::Of(x)));
  const Reg fraction = x - RoundEven(x);
  const Pair cosine = SinPiOverPi(Pair::ExactSum(x.Like(0.5), -Abs(fraction))) *
                      positive.Like(pi);
  const Pair reflected = positive - cosine / SinPiOverPi(Pair::Of(fraction));
  Reg result = Select(reflects, reflected.hi, positive.hi);
  result = Select(Abs(x) < kTiny, -1.0 / x, result);
  result = Select(x == kInfinity, x, result);
  result = Select((x <= 0.0) & IsWhole(x), x.Like(kNaN), result);
  return WithRoots(x, kDigammaRoots, result);
}

Reg Zeta(Reg s, Reg q) {
  return ScaledZeta(s, IsEven(s), q, Pair::Of(s.Like(0.0)));
}

Reg Polygamma(Reg n, Reg x) {
  const Pair s = Pair::ExactSum(AtMost(n, 0x1p100), n.Like(1.0));
  const Reg scaled_zeta =
      ScaledZeta(s.hi, ~IsEven(n), x, LogGammaOver(s, s.Like(1)));
  const Variable digamma(scaled_zeta);
  x.builder().If(AnyLane(n == 0.0), [&] { digamma.Set(Digamma(x)); });
  return PolygammaFrom(n, digamma.Get(), scaled_zeta);
}

Reg BesselI1e(Reg x) {
  // The asymptotic series reaches f32's precision from kLarge on. The counts
  // are the terms that each series needs at that point.
  constexpr double kLarge = 10;
  constexpr int kPowerTerms = 19;
  constexpr int kAsymptoticTerms = 11;
  constexpr int kBits = 26;
  const Reg a = Abs(x);
  const Pair series = Series(Pair::ExactProduct(a, a), kLarge * kLarge, kBits,
                             BesselPowerSeries(kPowerTerms));
  const Reg small = (series * Exp(Pair::Of(-a), kBits)).hi * x;
  return Select(a < kLarge, small, AsymptoticBesselI1e(x, kAsymptoticTerms));
}

}  // namespace kcall::kernel::f32
