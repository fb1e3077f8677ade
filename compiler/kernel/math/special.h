// The gamma, zeta and Bessel functions. Their terms cancel, so an f32 result
// needs a wider type: f64, or a pair of f32.

#ifndef KCALL_COMPILER_KERNEL_MATH_SPECIAL_H_
#define KCALL_COMPILER_KERNEL_MATH_SPECIAL_H_

#include <cmath>
#include <iterator>
#include <numbers>
#include <vector>

#include "compiler/coefficients/tables.h"
#include "compiler/ir/two_float.h"
#include "compiler/kernel/math/primitives.h"

namespace kcall::kernel {

// Defined in special_f64.cc. There is no Lgamma here because every target's
// math library has lgamma. None of the libraries has these functions.
namespace f64 {
Reg Digamma(Reg x);
Reg Zeta(Reg s, Reg q);
Reg Polygamma(Reg n, Reg x);
Reg BesselI1e(Reg x);

// zeta(s, q), with each power in its sum given by `term(base, exponent)`, which
// may scale them all alike. `is_even` says whether s is even.
using Term = absl::FunctionRef<Reg(Reg, Reg)>;
Reg ZetaOfTerms(Reg s, Reg is_even, Reg q, Term term);
}  // namespace f64

// special_wide.cc: f32 functions that are computed in f64.
namespace wide {
Reg Lgamma(Reg x);
Reg Digamma(Reg x);
Reg Zeta(Reg s, Reg q);
Reg Polygamma(Reg n, Reg x);
Reg BesselI1e(Reg x);
}  // namespace wide

// special_f32.cc, in pairs of f32. For a target that has FMA, but may lack f64.
namespace f32 {
Reg Lgamma(Reg x);
Reg Digamma(Reg x);
Reg Zeta(Reg s, Reg q);
Reg Polygamma(Reg n, Reg x);
Reg BesselI1e(Reg x);
}  // namespace f32

// The rest is what those files share.

// The Bernoulli numbers B2, B4, B6...
inline constexpr double kBernoulli[] = {
    1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,     5.0 / 66,
    -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798, -174611.0 / 330};
inline constexpr int kBernoulliCount = std::size(kBernoulli);

// Arguments are shifted up by this much, since asymptotic series in those
// numbers reach f64's precision for arguments of at least this size.
inline constexpr int kShift = 10;

// The coefficients of P, where Stirling's series for log(gamma(x)) ends with
// P(1 / x^2) / x.
inline std::vector<double> StirlingSeries(int terms) {
  return Coefficients(
      terms, [](int k) { return kBernoulli[k] / ((2 * k + 1) * (2 * k + 2)); });
}

// The coefficients of P, where sin(pi x) = pi x P(x^2).
inline std::vector<double> SincSeries(int terms) {
  return Coefficients(terms, [](int k) {
    using std::numbers::pi;
    return std::pow(-pi * pi, k) / Factorial(2 * k + 1);
  });
}

// Near a root of the function, even the wider type has too few bits left once
// the terms have cancelled. There the result is taken from the first two terms
// of the Taylor series around the root.
inline Reg WithRoots(Reg x, absl::Span<const Root> roots, Reg elsewhere) {
  Reg result = elsewhere;
  for (const auto& [high, low, slope, curve, reach] : roots) {
    const Reg offset = x - high;
    const Reg distance = offset - low;
    const Reg value = distance * MulAdd(distance, x.Like(curve), x.Like(slope));
    // Adding 0 makes the value at a root +0.
    result = Select(Abs(offset) <= reach, value + 0.0, result);
  }
  return result;
}

// The Euler-Maclaurin correction to a sum of x^-s from x = `start` on, relative
// to its first term.
inline Reg ZetaCorrection(Reg s, Reg start) {
  const Reg inverse = 1.0 / start;
  const Reg inverse_square = inverse * inverse;
  Reg series = s.Like(kBernoulli[kBernoulliCount - 1]);
  for (int j = kBernoulliCount - 1; j > 0; --j) {
    const Reg rising = (s + (2 * j - 1)) * inverse_square;
    const Reg ratio = rising * (s + 2 * j);
    series = MulAdd(ratio * (1.0 / ((2 * j + 1) * (2 * j + 2))), series,
                    kBernoulli[j - 1]);
  }
  return 0.5 * s * inverse * series;
}

// Adds the poles and the domain errors to zeta(s, q). `ordinary` is the result
// everywhere else, and `is_even` says whether s is even.
inline Reg WithZetaPoles(Reg s, Reg is_even, Reg q, Reg ordinary) {
  const Reg nan = s.Like(kNaN);
  const Reg infinity = s.Like(kInfinity);
  const Reg at_pole = Select(is_even, infinity, nan);
  const Reg negative = Select(IsWhole(q), at_pole, ordinary);
  const Reg whole_only = Select(IsWhole(s), negative, nan);
  const Reg defined = Select(q <= 0.0, whole_only, ordinary);
  return Select(s > 1.0, defined, Select(s == 1.0, infinity, nan));
}

// polygamma(n, x), given digamma(x) and n! zeta(n + 1, x).
inline Reg PolygammaFrom(Reg n, Reg digamma, Reg scaled_zeta) {
  const Reg derivative = Select(IsEven(n), -scaled_zeta, scaled_zeta);
  const Reg defined = Select(n == 0.0, digamma, derivative);
  return Select((n < 0.0) | ~IsWhole(n), n.Like(kNaN), defined);
}

// The coefficients of P, where the Bessel function I1(x) = x P(x^2).
inline std::vector<double> BesselPowerSeries(int terms) {
  std::vector<double> series = {0.5};
  for (int k = 1; k < terms; ++k) {
    series.push_back(series.back() / (4.0 * k * (k + 1)));
  }
  return series;
}

// I1(x) exp(-|x|), by the first terms of its series for large x.
inline Reg AsymptoticBesselI1e(Reg x, int terms) {
  std::vector<double> series = {std::numbers::inv_sqrtpi / std::numbers::sqrt2};
  for (int k = 1; k < terms; ++k) {
    series.push_back(series.back() * (2 * k - 3) * (2 * k + 1) / (8.0 * k));
  }
  const Reg a = Abs(x);
  const Reg sum = Polynomial(1.0 / a, series);
  return CopySign(sum / Sqrt(a), x);
}

}  // namespace kcall::kernel

#endif  // KCALL_COMPILER_KERNEL_MATH_SPECIAL_H_
