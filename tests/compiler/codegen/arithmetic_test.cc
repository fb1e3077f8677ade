// Each computing opcode, on every pair of some awkward values.

#include <bit>
#include <cmath>
#include <functional>
#include <optional>

#include "tests/compiler/codegen/fixture.h"

namespace kcall::kernel {
namespace {

using enum DType;
using Expected = std::optional<Scalar>;  // Nothing where any result will do.

struct Case {
  std::string name;
  std::function<Reg(Reg, Reg)> build;
  std::function<Expected(Scalar, Scalar)> expected;
  double tolerance = 0;
};

// 16 of them, so that their pairs fill whole vectors.
std::vector<Scalar> AwkwardValues(DType dtype) {
  std::vector<Scalar> values = {Scalar::Lowest(dtype), Scalar::Highest(dtype),
                                Scalar::FromBits(dtype, 1)};
  if (IsFloat(dtype)) {
    for (double x : {0.0, -0.0, 1.0, -1.0, 0.5, -1.5, 2.5, 0.3, 100.7, 1e-30,
                     3e9, 1.00390625, std::nan("")}) {
      values.push_back(Scalar::FromDouble(dtype, x));
    }
  } else {
    for (int64_t x : {0L, -1L, 2L, -2L, 3L, 7L, -7L, 100L, 255L, 31000L,
                      16777217L, -2000000001L, 0x4000004000000001L}) {
      values.push_back(Scalar::FromInt(dtype, x));
    }
  }
  return values;
}

bool Matches(Scalar got, Scalar expected, double tolerance) {
  if (got == expected || !IsFloat(got.dtype)) return got == expected;
  const double x = got.ToDouble(), y = expected.ToDouble();
  return std::isnan(y) ? std::isnan(x)
                       : std::abs(x - y) < tolerance * (std::abs(y) + 1e-37);
}

class ArithmeticTest : public OnEachTarget {
 protected:
  void Check(DType dtype, const std::vector<Case>& cases) {
    for (int lanes : {1, 2, target().is_gpu() ? 8 : 32}) {
      SCOPED_TRACE(std::string(Name(dtype)) + "x" + std::to_string(lanes));
      Check(dtype, lanes, cases);
    }
  }

  void Check(DType dtype, int lanes, const std::vector<Case>& cases) {
    const std::vector<Scalar> values = AwkwardValues(dtype);
    const size_t count = values.size() * values.size();
    std::vector<Array> arrays(2, Array(dtype, count));
    for (size_t i = 0; i < count; ++i) {
      arrays[0].Set(i, values[i / values.size()]);
      arrays[1].Set(i, values[i % values.size()]);
    }

    Builder b = NewKernel();
    auto at = [&](Memory* memory) {
      return Access{memory,
                    b.BlockId() * lanes,
                    lanes,
                    {},
                    lanes * ByteWidth(memory->dtype)};
    };
    const Reg x = b.Load(at(Input(b, dtype))), y = b.Load(at(Input(b, dtype)));
    for (const Case& c : cases) {
      const Reg result = c.build(x, y);
      b.Store(at(Output(b, result.dtype())), result);
      arrays.emplace_back(result.dtype(), count);
    }
    ASSERT_NO_FATAL_FAILURE(
        Run(b, count / lanes, {arrays.begin(), arrays.end()}));

    for (size_t c = 0; c < cases.size(); ++c) {
      for (size_t i = 0; i < count; ++i) {
        const Scalar p = arrays[0][i], q = arrays[1][i], got = arrays[2 + c][i];
        const Expected expected = cases[c].expected(p, q);
        ASSERT_TRUE(!expected || Matches(got, *expected, cases[c].tolerance))
            << cases[c].name << "(" << p.ToString() << ", " << q.ToString()
            << ") is " << got.ToString() << ", not " << expected->ToString();
      }
    }
  }
};

// Wide enough that no operation on two integers overflows, but a product.
using Wide = __int128;

Wide ValueOf(Scalar x) { return IsSigned(x.dtype) ? Wide{x.ToInt()} : x.bits; }

Case Integer(std::string name, std::function<Reg(Reg, Reg)> build,
             std::function<Wide(Wide, Wide)> expected) {
  return {name, build, [=](Scalar a, Scalar b) {
            return Scalar::FromBits(a.dtype, expected(ValueOf(a), ValueOf(b)));
          }};
}

// Doubles have enough bits that rounding twice changes no result of these.
Case Float(std::string name, std::function<Reg(Reg, Reg)> build,
           std::function<double(double, double)> expected,
           double tolerance = 0) {
  return {name, build,
          [=](Scalar a, Scalar b) {
            return Scalar::FromDouble(a.dtype,
                                      expected(a.ToDouble(), b.ToDouble()));
          },
          tolerance};
}

Case Unary(Opcode opcode, std::string name, double (*expected)(double)) {
  return Float(
      name, [=](Reg a, Reg) { return Apply(opcode, {a}); },
      [=](double a, double) { return expected(a); });
}

template <typename Function>
Case Comparing(std::string name, Function function) {
  return {name, function, [=](Scalar a, Scalar b) {
            return Scalar{kBool, IsFloat(a.dtype)
                                     ? function(a.ToDouble(), b.ToDouble())
                                     : function(ValueOf(a), ValueOf(b))};
          }};
}

std::vector<Case> WithComparisons(std::vector<Case> cases) {
  cases.insert(
      cases.end(),
      {Comparing("eq", std::equal_to<>()),
       Comparing("ne", std::not_equal_to<>()), Comparing("lt", std::less<>()),
       Comparing("le", std::less_equal<>()), Comparing("gt", std::greater<>()),
       Comparing("ge", std::greater_equal<>())});
  return cases;
}

std::vector<Case> BitwiseCases() {
  return WithComparisons(
      {Integer("and", std::bit_and<>(), std::bit_and<>()),
       Integer("or", std::bit_or<>(), std::bit_or<>()),
       Integer("xor", std::bit_xor<>(), std::bit_xor<>()),
       Integer("min", Min, [](Wide a, Wide b) { return std::min(a, b); }),
       Integer("max", Max, [](Wide a, Wide b) { return std::max(a, b); })});
}

TEST_P(ArithmeticTest, Bools) { Check(kBool, BitwiseCases()); }

TEST_P(ArithmeticTest, Integers) {
  for (DType dtype : {kI8, kU16, kI32, kU32, kI64, kU64}) {
    const int width = BitWidth(dtype);
    const uint64_t all = ~uint64_t{0} >> (64 - width);
    auto both = [](std::string name, auto f) { return Integer(name, f, f); };
    std::vector<Case> cases = BitwiseCases();
    cases.insert(
        cases.end(),
        {both("add", std::plus<>()), both("sub", std::minus<>()),
         Integer("mul", std::multiplies<>(), std::multiplies<uint64_t>()),
         both("div", [](auto a, auto b) { return a / ((b & 62) + 1); }),
         both("rem", [](auto a, auto b) { return a % ((b & 62) + 1); }),
         both("shl", [=](auto a, auto b) { return a << (b & (width - 1)); }),
         both("shr", [=](auto a, auto b) { return a >> (b & (width - 1)); }),
         Integer(
             "popcount",
             [](Reg a, Reg) { return Apply(Opcode::kPopcount, {a}); },
             [=](uint64_t a, Wide) { return std::popcount(a & all); }),
         Integer(
             "clz",
             [](Reg a, Reg) { return Apply(Opcode::kCountLeadingZeros, {a}); },
             [=](uint64_t a, Wide) {
               return width - std::bit_width(a & all);
             })});
    Check(dtype, cases);
  }
}

double Maximum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

std::vector<Case> BasicFloatCases() {
  return WithComparisons(
      {Float("add", std::plus<>(), std::plus<>()),
       Float("sub", std::minus<>(), std::minus<>()),
       Float("mul", std::multiplies<>(), std::multiplies<>()),
       Float("max", Max, Maximum),
       Float("min", Min, [](double a, double b) { return -Maximum(-a, -b); }),
       Float(
           "max with 0", [](Reg a, Reg) { return Max(a, a.Like(0.0)); },
           [](double a, double) { return Maximum(a, 0); }),
       Float(
           "min with 2", [](Reg a, Reg) { return Min(a, a.Like(2.0)); },
           [](double a, double) { return -Maximum(-a, -2); }),
       Float(
           "select", [](Reg a, Reg b) { return Select(a < b, a, b); },
           [](double a, double b) { return a < b ? a : b; })});
}

TEST_P(ArithmeticTest, Floats) {
  std::vector<Case> cases = BasicFloatCases();
  cases.insert(
      cases.end(),
      {Float("div", std::divides<>(), std::divides<>()),
       Float(
           "copysign",
           [](Reg a, Reg b) { return Apply(Opcode::kCopySign, {a, b}); },
           [](double a, double b) { return std::copysign(a, b); }),
       Unary(Opcode::kNeg, "neg", [](double a) { return -a; }),
       Unary(Opcode::kAbs, "abs", std::fabs),
       Unary(Opcode::kSqrt, "sqrt", std::sqrt),
       Unary(Opcode::kFloor, "floor", std::floor),
       Unary(Opcode::kCeil, "ceil", std::ceil),
       Unary(Opcode::kTrunc, "trunc", std::trunc),
       Unary(Opcode::kRoundEven, "round", std::nearbyint)});
  Check(kF32, cases);
  Check(kF64, cases);
}

TEST_P(ArithmeticTest, NarrowFloats) {
  if (!target().has_f16_arithmetic) GTEST_SKIP();
  Check(kF16, BasicFloatCases());
  if (target().has_bf16_arithmetic) Check(kBF16, BasicFloatCases());
}

TEST_P(ArithmeticTest, OnlyFmaSkipsTheProductsRounding) {
  Check(kF32, {Float(
                   "fma",
                   [](Reg a, Reg b) {
                     return Apply(Opcode::kFma, {a, b, a.Like(-0.09)});
                   },
                   [](float a, float b) { return std::fma(a, b, -0.09f); }),
               Float(
                   "mul, add", [](Reg a, Reg b) { return a * b + -0.09; },
                   [](float a, float b) { return a * b + -0.09f; })});
}

TEST_P(ArithmeticTest, Scale) {
  if (!target().has_scale) GTEST_SKIP();
  for (DType dtype : {kF32, kF64}) {
    Check(dtype, {Float(
                     "scale",
                     [](Reg a, Reg) {
                       return Apply(Opcode::kScale, {a, a.Like(-130.0)});
                     },
                     [](double a, double) { return std::ldexp(a, -130); })});
  }
}

TEST_P(ArithmeticTest, MathLibrary) {
  auto call = [](Op op, double (*expected)(double)) {
    return Float(
        std::string(Name(op)), [=](Reg a, Reg) { return Call(op, {a}); },
        [=](double a, double) { return expected(a); }, 2e-6);
  };
  auto call2 = [](Op op, double (*expected)(double, double)) {
    return Float(
        std::string(Name(op)), [=](Reg a, Reg b) { return Call(op, {a, b}); },
        expected, 2e-6);
  };
  using enum Op;
  for (DType dtype : {kF32, kF64}) {
    Check(dtype, 2, {call(kAcos, std::acos),      call(kAcosh, std::acosh),
                     call(kAsin, std::asin),      call(kAsinh, std::asinh),
                     call(kAtan, std::atan),      call(kAtanh, std::atanh),
                     call(kCbrt, std::cbrt),      call(kCos, std::cos),
                     call(kCosh, std::cosh),      call(kErf, std::erf),
                     call(kErfc, std::erfc),      call(kExp, std::exp),
                     call(kExpm1, std::expm1),    call(kLgamma, std::lgamma),
                     call(kLog, std::log),        call(kLog1p, std::log1p),
                     call(kSin, std::sin),        call(kSinh, std::sinh),
                     call(kTan, std::tan),        call(kTanh, std::tanh),
                     call2(kAtan2, std::atan2),   call2(kPower, std::pow),
                     call2(kRemainder, std::fmod)});
  }
}

Expected Converted(Scalar x, DType to) {
  if (!IsFloat(x.dtype)) {
    if (to == kF32)
      return Scalar::FromDouble(to, static_cast<float>(ValueOf(x)));
    if (to == kF64)
      return Scalar::FromDouble(to, static_cast<double>(ValueOf(x)));
    return Scalar::FromBits(to, ValueOf(x));
  }
  if (IsFloat(to)) return Scalar::FromDouble(to, x.ToDouble());
  const double whole = std::trunc(x.ToDouble());
  if (whole >= Scalar::Lowest(to).ToDouble() &&
      whole <= Scalar::Highest(to).ToDouble()) {
    return Scalar::FromBits(to, static_cast<Wide>(whole));
  }
  return std::nullopt;
}

Case Converting(DType to) {
  return {"convert to " + std::string(Name(to)),
          [=](Reg a, Reg) { return Convert(a, to); },
          [=](Scalar a, Scalar) { return Converted(a, to); }};
}

TEST_P(ArithmeticTest, Conversions) {
  std::vector<Case> cases;
  for (DType to : {kI8, kU16, kI32, kU32, kI64, kU64, kF32, kF64}) {
    cases.push_back(Converting(to));
  }
  for (DType from : {kBool, kI8, kU8, kI32, kU32, kI64, kU64, kF32, kF64}) {
    Check(from, cases);
  }
  for (DType narrow : {kF16, kBF16}) {
    if (narrow == kF16 ? target().has_f16_conversion
                       : target().has_bf16_conversion) {
      Check(kF32, {Converting(narrow)});
      Check(narrow, {Converting(kF32)});
    }
  }
}

TEST_P(ArithmeticTest, NarrowFloatsMoveOnEveryTarget) {
  for (DType dtype : {kF8E4M3FN, kF16, kBF16}) {
    auto odd = [](Reg a) {
      return (Bitcast(a, UnsignedLike(a.dtype())) & 1) != 0;
    };
    Check(dtype, {{"select", [=](Reg a, Reg b) { return Select(odd(a), a, b); },
                   [](Scalar a, Scalar b) { return a.bits & 1 ? a : b; }}});
  }
}

TEST_P(ArithmeticTest, Lanes) {
  Builder b = NewKernel();
  const Reg zero = b.Int(kI32, 0);
  const Reg x = b.Load({Input(b, kI32), zero, 4});
  const Reg y = x + 10, z = b.LaneIndex({kI32, 4}) * Lanes(x, 1);
  const Reg bytes = Bitcast(x, kU8);
  const Regs results = {
      Permute({x}, {3, 3, 0, 1}), Permute({x, y}, {7, 0, 5, 2}),
      Permute({x, y, z}, {11, 4, 0, 9}),
      Concatenate({Lanes(y, 2), Convert(Lanes(bytes, 13), kI32),
                   Convert(AnyLane(x == 3), kI32),
                   Convert(AnyLane(x == 4), kI32)}),
      Select(Lanes(x, 0) == 1, y, z)};
  Memory* out = Output(b, kI32);
  for (size_t i = 0; i < results.size(); ++i) {
    b.Store({out, b.Int(kI32, 4 * i), 4}, results[i]);
  }
  std::vector<int32_t> input = {1, 2, 3, 1280}, output(20);
  Run(b, 1, {input, output});
  EXPECT_EQ(output, (std::vector{1280, 1280, 1, 2, 1290, 1,  12, 3,  6,   11, 1,
                                 2,    13,   5, 1, 0,    11, 12, 13, 1290}));
}

INSTANTIATE_TEST_SUITE_P(, ArithmeticTest, testing::ValuesIn(RunnableTargets()),
                         TargetName);

}  // namespace
}  // namespace kcall::kernel
