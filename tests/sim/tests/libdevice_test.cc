// All of libdevice as LLVM spells it, and its common functions against the
// host's long double ones.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>
#include <string>

#include "tests/sim/tests/harness.h"

namespace kcall::sim {
namespace {

using Exact = long double;

struct Case {
  std::string name;
  Exact (*reference)(Exact, Exact);
  double ulps;  // The larger of the bounds that CUDA gives for f32 and f64.
  bool binary = false;
};

#define UNARY(name, ulps) \
  {#name, [](Exact x, Exact) { return std::name(x); }, ulps}
#define BINARY(name, ulps) \
  {#name, [](Exact x, Exact y) { return std::name(x, y); }, ulps, true}

const Case kCases[] = {
    UNARY(exp, 2),
    UNARY(exp2, 2),
    UNARY(expm1, 1),
    UNARY(log, 1),
    UNARY(log2, 1),
    UNARY(log1p, 1),
    UNARY(sin, 2),
    UNARY(cos, 2),
    UNARY(tan, 4),
    UNARY(asin, 2),
    UNARY(acos, 2),
    UNARY(atan, 2),
    UNARY(sinh, 3),
    UNARY(cosh, 2),
    UNARY(tanh, 2),
    UNARY(asinh, 3),
    UNARY(erf, 2),
    UNARY(erfc, 5),
    UNARY(cbrt, 1),
    UNARY(round, 0),
    BINARY(pow, 4),
    BINARY(atan2, 3),
    BINARY(hypot, 3),
    BINARY(fmod, 0),
    BINARY(remainder, 0),
    {"rsqrt", [](Exact x, Exact) { return 1 / std::sqrt(x); }, 2},
};

std::string Replace(std::string text, const std::string& from,
                    const std::string& to) {
  for (size_t at; (at = text.find(from)) != text.npos;)
    text.replace(at, from.size(), to);
  return text;
}

template <typename T>
std::string NameOf(const Case& test) {
  return test.name + (sizeof(T) == 4 ? "f" : "");
}

// A kernel that calls the function on two arrays, and overwrites the first.
template <typename T>
std::string KernelFor(const Case& test) {
  std::string ptx = R"(
  .visible .entry test_NAME(.param .u64 xs, .param .u64 ys) {
    .reg .b32 i, j;
    .reg .b64 x, y;
    .reg .bBITS value;
    .param .bBITS first;
    .param .bBITS second;
    .param .bBITS result;
    mov.u32 i, %ctaid.x; mov.u32 j, %tid.x; mad.lo.u32 i, i, 32, j;
    ld.param.u64 x, [xs]; mad.wide.u32 x, i, BYTES, x;
    ld.param.u64 y, [ys]; mad.wide.u32 y, i, BYTES, y;
    ld.bBITS value, [x]; st.param.bBITS [first], value;
    ld.bBITS value, [y]; st.param.bBITS [second], value;
    call (result), __nv_NAME, (ARGUMENTS);
    ld.param.bBITS value, [result]; st.bBITS [x], value;
  })";
  ptx = Replace(ptx, "NAME", NameOf<T>(test));
  ptx = Replace(ptx, "BITS", std::to_string(8 * sizeof(T)));
  ptx = Replace(ptx, "BYTES", std::to_string(sizeof(T)));
  return Replace(ptx, "ARGUMENTS", test.binary ? "first, second" : "first");
}

// Special values, then moderate ones mixed with those of any size.
template <typename T>
std::vector<T> Inputs(int count, int seed) {
  using Limits = std::numeric_limits<T>;
  constexpr T kSpecial[] = {0,
                            -T{0},
                            1,
                            -1,
                            Limits::infinity(),
                            -Limits::infinity(),
                            Limits::quiet_NaN(),
                            Limits::denorm_min()};
  std::mt19937 random(seed);
  return Tabulate(count, [&](int i) {
    if (i < 64) return kSpecial[seed % 2 ? i % 8 : i / 8];
    const int range = i % 4 ? 6 : Limits::max_exponent;
    return std::ldexp(std::uniform_real_distribution<T>(-1, 1)(random),
                      std::uniform_int_distribution(-range, range)(random));
  });
}

template <typename T>
void Compare(const Program& program, const Case& test) {
  constexpr int kCount = 2048;
  const std::vector<T> x = Inputs<T>(kCount, 1), y = Inputs<T>(kCount, 2);
  const CUdeviceptr data = Upload(x);
  program.Run("test_" + NameOf<T>(test), {kCount / 32, 32}, data, Upload(y));
  const std::vector<T> results = Download<T>(data, kCount);
  for (int i = 0; i < kCount; ++i) {
    const T expected = static_cast<T>(test.reference(x[i], y[i]));
    if (results[i] == expected ||
        (std::isnan(results[i]) && std::isnan(expected)))
      continue;
    const T ulp =
        std::nextafter(std::fabs(expected), T{INFINITY}) - std::fabs(expected);
    ASSERT_LE(std::fabs(results[i] - expected) / ulp, test.ulps)
        << NameOf<T>(test) << "(" << x[i] << ", " << y[i] << ") gives "
        << results[i] << ", not " << expected;
  }
}

TEST(Libdevice, LoadsWholeAndIsAsAccurateAsDocumented) {
  std::string ptx = ReadPtx("libdevice");
  for (const Case& test : kCases)
    ptx += KernelFor<float>(test) + KernelFor<double>(test);
  const Program program(ptx);
  for (const Case& test : kCases) {
    Compare<float>(program, test);
    Compare<double>(program, test);
  }
}

}  // namespace
}  // namespace kcall::sim
