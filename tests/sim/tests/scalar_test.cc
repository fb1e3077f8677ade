// Scalar code from nvcc, bit for bit against the same source run on the host.

#include <gtest/gtest.h>

#include <bit>
#include <cfenv>
#include <cstring>
#include <random>
#include <sstream>
#include <type_traits>

#include "tests/sim/kernels/scalar_types.h"
#include "tests/sim/tests/harness.h"

namespace kcall::sim {
namespace {

constexpr int kCount = 4096;

// How the test sees a type: as bits, so that one routine serves them all.
struct Format {
  int bits;
  int fraction_bits;  // Zero for an integer.

  template <typename T>
  static Format Of() {
    if (std::is_integral_v<T>) return {8 * sizeof(T), 0};
    if (std::is_same_v<T, bf16>) return {16, 7};
    return {8 * sizeof(T), sizeof(T) == 2 ? 10 : (sizeof(T) == 4 ? 23 : 52)};
  }

  u64 sign() const { return u64{1} << (bits - 1); }
  u64 infinity() const {
    return (sign() - 1) >> fraction_bits << fraction_bits;
  }
  bool IsNan(u64 x) const {
    return fraction_bits && (x & (sign() - 1)) > infinity();
  }
};

// Rich in extremes, in ties, and in values near the ranges of narrower types.
u64 RandomValue(Format format, std::mt19937_64& random) {
  const u64 sign = random() % 2 ? format.sign() : 0;
  const u64 bits = random() & (format.sign() - 1);
  const u64 sparse = bits & ~u64{0} << random() % format.bits;
  const u64 one = format.infinity() >> 1 & format.infinity();
  const u64 extremes[] = {
      0, 1, one, format.infinity(), format.infinity() - 1, format.sign() - 1};
  switch (random() % 8) {
    case 0:
      return sign | extremes[random() % std::size(extremes)];
    case 1:
      return sign | bits >> random() % format.bits;
    case 2:
      return sign | bits;
    default: {
      if (format.bits == 16 || !format.fraction_bits) return sign | sparse;
      const u64 exponent = one + ((random() % 70 - 30) << format.fraction_bits);
      return sign | exponent |
             ((sparse & ~format.infinity()) ^ random() % 4 / 3);
    }
  }
}

CUdeviceptr UploadAs(Format format, const std::vector<u64>& values) {
  std::vector<char> bytes(values.size() * format.bits / 8);
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&bytes[i * format.bits / 8], &values[i], format.bits / 8);
  }
  return Upload(bytes);
}

struct Case {
  const char* name;
  Format argument;
  Format result;
  u64 (*reference)(u64 a, u64 b, u64 c);
};

template <typename T>
T FromBits(u64 bits) {
  T value;
  std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

template <typename T, typename F>
Case MakeCase(const char* name, F) {
  return {name, Format::Of<T>(), Format::Of<std::invoke_result_t<F, T, T, T>>(),
          [](u64 a, u64 b, u64 c) {
            const auto result =
                F{}(FromBits<T>(a), FromBits<T>(b), FromBits<T>(c));
            u64 bits = 0;
            std::memcpy(&bits, &result, sizeof(result));
            return bits;
          }};
}

// Tests are not optimised, so the computation stays between the two calls.
template <typename F>
auto Under(int mode, F compute) {
  std::fesetround(mode);
  const auto result = compute();
  std::fesetround(FE_TONEAREST);
  return result;
}

// Of the two doubles around `x`, the odd one rounds to the same half as `x`.
f16 RoundToHalf(long double x) {
  const f64 truncated =
      Under(FE_TOWARDZERO, [&] { return static_cast<f64>(x); });
  return __double2half(
      std::bit_cast<f64>(std::bit_cast<u64>(truncated) | (truncated != x)));
}

#define UNDER(mode, expression) Under(mode, [&] { return expression; })
#define PAIR(name, T, device, host)                                 \
  MakeCase<T>(#name, []([[maybe_unused]] T a, [[maybe_unused]] T b, \
                        [[maybe_unused]] T c) { return host; }),
#define SAME(name, T, expression) PAIR(name, T, expression, expression)

const Case kCases[] = {
#include "tests/sim/kernels/scalar_functions.inc"
};

void Compare(const Program& program, const Case& test) {
  std::mt19937_64 random(1);
  const auto column = [&] {
    return Tabulate(kCount,
                    [&](int) { return RandomValue(test.argument, random); });
  };
  const std::vector<u64> a = column(), b = column(), c = column();
  const size_t size = test.result.bits / 8;
  const CUdeviceptr out = Allocate(kCount * size);
  program.Run(std::string(test.name) + "_kernel", {kCount / 128, 128},
              UploadAs(test.argument, a), UploadAs(test.argument, b),
              UploadAs(test.argument, c), out);
  const std::vector<char> results = Download<char>(out, kCount * size);
  for (int i = 0; i < kCount; ++i) {
    u64 actual = 0;
    std::memcpy(&actual, &results[i * size], size);
    const u64 expected = test.reference(a[i], b[i], c[i]);
    if (actual == expected ||
        (test.result.IsNan(actual) && test.result.IsNan(expected)))
      continue;
    FAIL() << (std::ostringstream()
               << std::hex << test.name << "(" << a[i] << ", " << b[i] << ", "
               << c[i] << ") gives " << actual << ", not " << expected)
                  .str();
  }
}

TEST(Scalar, MatchesTheHost) {
  const Program program(ReadPtx("scalar"));
  for (const Case& test : kCases) Compare(program, test);
}

}  // namespace
}  // namespace kcall::sim
