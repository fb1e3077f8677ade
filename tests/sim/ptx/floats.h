// Scalar floating-point helpers, written without branches so that they
// vectorise. Every format narrower than f32 is reached through f32.

#ifndef KCALL_TESTS_SIM_PTX_FLOATS_H_
#define KCALL_TESTS_SIM_PTX_FLOATS_H_

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tests/sim/ptx/kernel.h"

namespace kcall::sim {

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
BitsOf<T> ToBits(T x) {
  return std::bit_cast<BitsOf<T>>(x);
}

template <typename T>
T CanonicalNan() {
  return std::bit_cast<T>(~BitsOf<T>{0} >> 1);
}

// f32 arithmetic returns one NaN; f64 arithmetic keeps payloads.
inline float Canonical(float x) {
  return std::isnan(x) ? CanonicalNan<float>() : x;
}
inline double Canonical(double x) { return x; }

inline float Flushed(float x) {
  return std::fabs(x) < std::numeric_limits<float>::min()
             ? std::copysign(0.0f, x)
             : x;
}

// Truncates, and sets the last bit if anything was lost. Rounding the result
// to a narrower format is then the same as rounding `x` itself.
template <typename T>
float RoundToOdd(T x) {
  const float nearest = static_cast<float>(x);
  const uint32_t truncated =
      ToBits(nearest) - (std::fabs(T{nearest}) > std::fabs(x));
  return std::bit_cast<float>(truncated | (T{nearest} != x));
}

template <int kExponentBits, int kFractionBits, bool kHasInfinity = true>
struct NarrowFormat {
  static constexpr int kSignBit = kExponentBits + kFractionBits;
  static constexpr int kDropped = 23 - kFractionBits;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr uint32_t kNan = (1u << kSignBit) - 1;
  static constexpr uint32_t kInfinity = kNan >> kFractionBits << kFractionBits;
  static constexpr uint32_t kLargest = (kHasInfinity ? kInfinity : kNan) - 1;

  static float Decode(uint32_t bits) {
    constexpr float kScale = std::bit_cast<float>((254 - kBias) << 23);
    const uint32_t magnitude = bits & kNan;
    const uint32_t sign = bits >> kSignBit << 31;
    if (kExponentBits == 8) return std::bit_cast<float>(bits << kDropped);
    float value = std::bit_cast<float>(magnitude << kDropped) * kScale;
    if (magnitude > kLargest) {
      if (!kHasInfinity || magnitude != kInfinity) return CanonicalNan<float>();
      value = std::numeric_limits<float>::infinity();
    }
    return std::bit_cast<float>(ToBits(value) | sign);
  }

  // With `finite`, what would be infinite becomes the largest finite value.
  static uint32_t Encode(float x, Rounding rounding, bool finite) {
    constexpr int kLeastExponent = 128 - kBias;
    const uint32_t sign = ToBits(x) >> 31;
    const uint32_t magnitude = ToBits(x) & 0x7fff'ffff;
    const int exponent = std::max(static_cast<int>(magnitude >> 23), 1);
    const uint32_t significand = magnitude - ((exponent - 1) << 23);
    const int shift =
        std::min(kDropped + std::max(kLeastExponent - exponent, 0), 25);
    const uint32_t unit = 1u << shift;

    const bool outwards = rounding == (sign ? Rounding::kDown : Rounding::kUp);
    uint32_t nudge = outwards ? unit - 1 : 0;
    if (rounding == Rounding::kNearestAway) nudge = unit / 2;
    if (rounding == Rounding::kNearest) {
      nudge = unit / 2 - 1 + (significand >> shift & 1);
    }
    uint32_t result =
        (std::max(exponent - kLeastExponent, 0) << kFractionBits) +
        ((significand + nudge) >> shift);
    const bool stays_finite = finite || (nudge == 0 && magnitude < 0x7f80'0000);
    result = std::min(result, kLargest + !stays_finite);
    return std::isnan(x) ? kNan : result | sign << kSignBit;
  }
};

using Half = NarrowFormat<5, 10>;
using BFloat = NarrowFormat<8, 7>;
using TensorFloat = NarrowFormat<8, 10>;
using E4M3 = NarrowFormat<4, 3, /*kHasInfinity=*/false>;
using E5M2 = NarrowFormat<5, 2>;

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_PTX_FLOATS_H_
