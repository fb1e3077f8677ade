#include "compiler/ir/scalar.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"

namespace kcall {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The layout of a float of at most 32 bits. Magnitudes are taken apart with
// integers, so that subnormals survive any floating-point mode of the caller.
struct Format {
  explicit Format(DType dtype)
      : mantissa_bits(Info(dtype).mantissa_bits),
        sign(uint64_t{1} << (BitWidth(dtype) - 1)),
        bias((1 << (BitWidth(dtype) - mantissa_bits - 2)) - 1),
        has_infinity(dtype != DType::kF8E4M3FN) {}

  // The first magnitude that is not finite.
  uint64_t overflow() const {
    return has_infinity ? (sign - 1) >> mantissa_bits << mantissa_bits
                        : sign - 1;
  }
  uint64_t nan() const {
    return overflow() | uint64_t{1} << (mantissa_bits - 1);
  }

  int mantissa_bits;
  uint64_t sign;
  int bias;
  bool has_infinity;
};

uint64_t EncodeMagnitude(const Format& format, double value) {
  if (std::isnan(value)) return format.nan();
  if (std::isinf(value)) return format.overflow();
  if (value == 0) return 0;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const double steps = std::ldexp(value, format.mantissa_bits - exponent);
  uint64_t mantissa = static_cast<uint64_t>(steps);
  const double fraction = steps - static_cast<double>(mantissa);
  if (fraction > 0.5 || (fraction == 0.5 && mantissa % 2 == 1)) ++mantissa;
  // The leading bit, and any carry out of it, add to the exponent field.
  const uint64_t field = exponent + format.bias - 1;
  return std::min((field << format.mantissa_bits) + mantissa,
                  format.overflow());
}

double DecodeMagnitude(const Format& format, uint64_t bits) {
  if (bits >= format.overflow()) {
    const bool infinite = format.has_infinity && bits == format.overflow();
    return infinite ? kInfinity : std::numeric_limits<double>::quiet_NaN();
  }
  const uint64_t field = std::max<uint64_t>(bits >> format.mantissa_bits, 1);
  const uint64_t mantissa = bits - ((field - 1) << format.mantissa_bits);
  return std::ldexp(
      static_cast<double>(mantissa),
      static_cast<int>(field) - format.bias - format.mantissa_bits);
}

}  // namespace

Scalar Scalar::FromBits(DType dtype, uint64_t bits) {
  if (dtype == DType::kBool) return {dtype, bits != 0};
  return {dtype, bits & (~uint64_t{0} >> (64 - BitWidth(dtype)))};
}

Scalar Scalar::FromInt(DType dtype, int64_t value) {
  return IsFloat(dtype) ? FromDouble(dtype, static_cast<double>(value))
                        : FromBits(dtype, value);
}

Scalar Scalar::FromDouble(DType dtype, double value) {
  if (dtype == DType::kF64) return {dtype, std::bit_cast<uint64_t>(value)};
  if (!IsFloat(dtype)) {
    return FromBits(dtype, value < 0 ? static_cast<int64_t>(value)
                                     : static_cast<uint64_t>(value));
  }
  const Format format(dtype);
  return {dtype, EncodeMagnitude(format, std::abs(value)) |
                     (std::signbit(value) ? format.sign : 0)};
}

Scalar Scalar::Highest(DType dtype) {
  if (dtype == DType::kF8E4M3FN) return {dtype, Format(dtype).overflow() - 1};
  if (IsFloat(dtype)) return FromDouble(dtype, kInfinity);
  const Scalar ones = FromBits(dtype, ~uint64_t{0});
  return IsSigned(dtype) ? Scalar{dtype, ones.bits >> 1} : ones;
}

Scalar Scalar::Lowest(DType dtype) {
  const Scalar highest = Highest(dtype);
  if (IsFloat(dtype)) return FromDouble(dtype, -highest.ToDouble());
  return {dtype, IsSigned(dtype) ? highest.bits + 1 : 0};
}

int64_t Scalar::ToInt() const {
  const int unused = IsSigned(dtype) ? 64 - BitWidth(dtype) : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

double Scalar::ToDouble() const {
  if (dtype == DType::kF64) return std::bit_cast<double>(bits);
  if (IsSigned(dtype)) return static_cast<double>(ToInt());
  if (!IsFloat(dtype)) return static_cast<double>(bits);
  const Format format(dtype);
  const double magnitude = DecodeMagnitude(format, bits & ~format.sign);
  return (bits & format.sign) != 0 ? -magnitude : magnitude;
}

std::string Scalar::ToString() const {
  if (dtype == DType::kBool) return bits != 0 ? "true" : "false";
  if (IsSigned(dtype)) return absl::StrCat(ToInt());
  if (IsUnsigned(dtype)) return absl::StrCat(bits);
  char text[32];
  char* const end = text + sizeof text;
  return {text, dtype == DType::kF64
                    ? std::to_chars(text, end, ToDouble()).ptr
                    : std::to_chars(text, end, float(ToDouble())).ptr};
}

}  // namespace kcall
