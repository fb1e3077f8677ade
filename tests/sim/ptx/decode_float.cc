// Floating-point arithmetic. Halves are widened, computed in f32 and narrowed:
// f32 has over twice their precision, so rounding twice is harmless for all but
// fma.

#include <bit>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>

#include "tests/sim/ptx/decode.h"
#include "tests/sim/ptx/floats.h"

namespace kcall::sim {
namespace {

bool IsHalf(Type type) { return type.element().bits == 16; }

Type TakeFloatType(Instruction& in) {
  const Type type = in.TakeType();
  in.Require(type.kind == Type::kFloat || type.kind == Type::kBFloat);
  return type;
}

// In `add.f32.bf16` and the like, all sources but the last are halves.
Type TakeLeadingType(Instruction& in, Type type) {
  const bool may_mix =
      in.opcode() == "add" || in.opcode() == "sub" || in.opcode() == "fma";
  if (type != kF32 || !may_mix) return type;
  if (in.Take("f16")) return kF16;
  return in.Take("bf16") ? kBF16 : type;
}

// Applies `compute` to each element of the source operands, with the modifiers
// that all arithmetic shares.
template <typename F>
void Elementwise(Instruction& in, Builder& b, Type type, int sources,
                 F compute) {
  in.ExpectOperands(1 + sources);
  const Type leading = TakeLeadingType(in, type);
  const Type element = type.element();
  const bool flush = in.Take("ftz");
  const bool saturate = element.bits < 64 && in.Take("sat");
  const bool rectify = IsHalf(type) && in.Take("relu");
  b.Write(in[0], type, ForEachElement(b, type, [&](int index) {
            Reg values[3];
            for (int i = 0; i < sources; ++i) {
              const Type source = i + 1 < sources ? leading : type;
              Reg value =
                  ElementOf(b, b.Read(in[1 + i], source), source, index);
              if (flush) value = FlushSubnormal(b, value, source.element());
              values[i] = Widen(b, value, source.element());
            }
            Reg result = compute(values[0], values[1], values[2]);
            if (saturate) result = Saturate(b, result);
            if (rectify) result = Rectify(b, result);
            result = Narrow(b, result, element);
            return flush ? FlushSubnormal(b, result, element) : result;
          }));
}

void Arithmetic(Instruction& in, Builder& b, Type type, int sources,
                Operation operation) {
  Elementwise(in, b, type, sources,
              [&](Reg x, Reg y, Reg z) { return b.Apply(operation, x, y, z); });
}

// A power of two is left alone: it is what the cases give that the ISA makes
// exact, such as 2^0.
float WithError(float x, int32_t ulps) {
  const float moved = std::bit_cast<float>(ToBits(x) + ulps);
  const bool has_fraction = ToBits(x) << 9 != 0;
  return has_fraction && std::isnormal(x) && std::isfinite(moved) ? moved : x;
}

// An approximate f32 instruction is as good as `operation`, but for the error
// that the launch asks for.
void Approximation(Instruction& in, Builder& b, Type type, int sources,
                   Operation operation) {
  Elementwise(in, b, type, sources, [&](Reg x, Reg y, Reg) {
    const Reg result = b.Apply(operation, x, y);
    if (type != kF32) return result;
    return b.Apply(Lanewise<WithError>(), result,
                   b.SpecialValue(Special::kApproximationError));
  });
}

Rounding TakeRounding(Instruction& in, Type type, bool required) {
  const std::optional<Rounding> rounding = in.TakeRounding();
  in.Require(rounding || !required);
  in.Require(!IsHalf(type) || !rounding || rounding == Rounding::kNearest);
  return rounding.value_or(Rounding::kNearest);
}

Operation Basic(std::string_view opcode, Type type) {
  return ForFloat(type, [&]<typename T>(T) {
    if (opcode == "add") {
      return Lanewise([](T x, T y) { return Canonical(x + y); });
    }
    return opcode == "sub"
               ? Lanewise([](T x, T y) { return Canonical(x - y); })
               : Lanewise([](T x, T y) { return Canonical(x * y); });
  });
}

void DecodeBasic(Instruction& in, Builder& b) {
  const Type type = TakeFloatType(in);
  const Rounding rounding = TakeRounding(in, type, /*required=*/false);
  Arithmetic(in, b, type, 2, Basic(in.opcode(), type).Under(rounding));
}

// x * y + z, rounded to odd. The product is exact in f64, and the error of the
// sum is recovered by Knuth's two-sum.
float FmaToOdd(float x, float y, float z) {
  const double product = double{x} * y;
  const double sum = product + z;
  const double z_part = sum - product;
  const double error = (product - (sum - z_part)) + (z - z_part);
  const bool inexact = error < 0 || error > 0;
  const bool overshot = inexact && (error < 0) != (sum < 0);
  return RoundToOdd(std::bit_cast<double>((ToBits(sum) - overshot) | inexact));
}

void DecodeFma(Instruction& in, Builder& b) {
  const Type type = TakeFloatType(in);
  const Rounding rounding = TakeRounding(in, type, /*required=*/true);
  const Operation fma = ForFloat(type, []<typename T>(T) {
    return Lanewise([](T x, T y, T z) { return Canonical(std::fma(x, y, z)); });
  });
  Arithmetic(in, b, type, 3,
             IsHalf(type) ? Lanewise<FmaToOdd>() : fma.Under(rounding));
}

// A divisor above 2^126 has a reciprocal of zero.
float ApproximateQuotient(float x, float y) {
  return Canonical(std::fabs(y) > 0x1p126f ? x * Flushed(1 / y) : x / y);
}

void DecodeDivide(Instruction& in, Builder& b) {
  const Type type = TakeFloatType(in);
  in.Require(type == kF32 || type == kF64);
  if (type == kF32 && in.Take("approx")) {
    return Approximation(in, b, type, 2, Lanewise<ApproximateQuotient>());
  }
  const Operation divide = ForFloat(type, []<typename T>(T) {
    return Lanewise([](T x, T y) { return Canonical(x / y); });
  });
  if (type == kF32 && in.Take("full")) {
    return Approximation(in, b, type, 2, divide);
  }
  Arithmetic(in, b, type, 2,
             divide.Under(TakeRounding(in, type, /*required=*/true)));
}

// The `.approx.ftz.f64` forms read and write only the upper 32 bits.
double UpperHalf(double x) {
  const uint64_t bits =
      std::isnan(x) ? ToBits(CanonicalNan<double>()) : ToBits(x);
  return std::bit_cast<double>(bits >> 32 << 32);
}

// rcp, sqrt and rsqrt.
void DecodeRoot(Instruction& in, Builder& b) {
  const Type type = TakeFloatType(in);
  in.Require(type == kF32 || type == kF64);
  const bool approximate = in.Take("approx");
  const Operation exact = ForFloat(type, [&]<typename T>(T) {
    if (in.opcode() == "rcp") {
      return Lanewise([](T x) { return Canonical(1 / x); });
    }
    if (in.opcode() == "sqrt") {
      return Lanewise([](T x) { return Canonical(std::sqrt(x)); });
    }
    return Lanewise([](T x) {
      return Canonical(static_cast<T>(1 / std::sqrt(double{x})));
    });
  });
  if (type == kF64 && approximate && in.Has("ftz")) {
    return Elementwise(in, b, type, 1, [&](Reg x, Reg, Reg) {
      const Operation upper = Lanewise<UpperHalf>();
      return b.Apply(upper, b.Apply(exact, b.Apply(upper, x)));
    });
  }
  if (approximate) return Approximation(in, b, type, 1, exact);
  Arithmetic(in, b, type, 1,
             exact.Under(TakeRounding(in, type, /*required=*/true)));
}

Operation Transcendental(std::string_view opcode) {
  if (opcode == "ex2") {
    return Lanewise([](float x) { return Canonical(std::exp2(x)); });
  }
  if (opcode == "lg2") {
    return Lanewise([](float x) { return Canonical(std::log2(x)); });
  }
  if (opcode == "sin") {
    return Lanewise([](float x) { return Canonical(std::sin(x)); });
  }
  if (opcode == "cos") {
    return Lanewise([](float x) { return Canonical(std::cos(x)); });
  }
  return Lanewise([](float x) { return Canonical(std::tanh(x)); });
}

void DecodeTranscendental(Instruction& in, Builder& b) {
  const Type type = TakeFloatType(in);
  const bool has_halves = in.opcode() == "ex2" || in.opcode() == "tanh";
  in.Require(in.Take("approx") && (IsHalf(type) ? has_halves : type == kF32));
  Approximation(in, b, type, 1, Transcendental(in.opcode()));
}

template <typename T, bool kMin>
T Extreme(T x, T y, bool keep_nan) {
  const auto tie = kMin ? ToBits(x) | ToBits(y) : ToBits(x) & ToBits(y);
  T result = (kMin ? x < y : x > y) || std::isnan(y) ? x : y;
  if (x == y) result = std::bit_cast<T>(tie);  // -0 is below +0.
  const bool is_nan =
      keep_nan ? std::isnan(x) || std::isnan(y) : std::isnan(result);
  return is_nan ? CanonicalNan<T>() : result;
}

float WithSignOfProduct(float magnitude, float x, float y) {
  const uint32_t sign = (ToBits(x) ^ ToBits(y)) & 0x8000'0000;
  return Canonical(std::bit_cast<float>(ToBits(magnitude) | sign));
}

Operation Absolute(Type type) {
  return ForFloat(type, []<typename T>(T) {
    return Lanewise([](T x) { return std::fabs(x); });
  });
}

void DecodeMinOrMax(Instruction& in, Builder& b) {
  const Type type = TakeFloatType(in);
  const Operation extreme = ForFloat(type, [&]<typename T>(T) {
    return in.opcode() == "min" ? Lanewise<Extreme<T, true>>()
                                : Lanewise<Extreme<T, false>>();
  });
  const Reg keep_nan = b.Constant(type != kF64 && in.Take("NaN"));
  const bool xor_sign = type != kF64 && in.Take("xorsign");
  const bool magnitudes = type != kF64 && in.Take("abs");
  const auto input = [&](Reg x) {
    return magnitudes ? b.Apply(Absolute(type), x) : x;
  };
  const int sources = type == kF32 && in.operand_count() == 4 ? 3 : 2;
  Elementwise(in, b, type, sources, [&](Reg x, Reg y, Reg z) {
    Reg result = b.Apply(extreme, input(x), input(y), keep_nan);
    if (z) result = b.Apply(extreme, result, input(z), keep_nan);
    return xor_sign ? b.Apply(Lanewise<WithSignOfProduct>(), result, x, y)
                    : result;
  });
}

// The ISA leaves the NaN from abs and neg unspecified, and so its sign; that
// of f64 passes through abs unchanged.
void DecodeSign(Instruction& in, Builder& b) {
  const Type type = TakeFloatType(in);
  const Operation operation = ForFloat(type, [&]<typename T>(T) {
    if (in.opcode() == "neg") {
      return Lanewise([](T x) { return Canonical(-x); });
    }
    return Lanewise(
        [](T x) { return Canonical(std::isnan(x) ? x : std::fabs(x)); });
  });
  Arithmetic(in, b, type, 1, operation);
}

void DecodeCopySign(Instruction& in, Builder& b) {
  const Type type = TakeFloatType(in);
  in.Require(type == kF32 || type == kF64);
  Arithmetic(
      in, b, type, 2, ForFloat(type, []<typename T>(T) {
        return Lanewise([](T sign, T x) { return std::copysign(x, sign); });
      }));
}

enum Class : uint32_t { kNormal = 1, kSubnormal = 2, kInfinite = 4, kNan = 8 };

// testp counts zero as normal.
template <typename T>
bool HasClass(T x, uint32_t classes) {
  const T magnitude = std::fabs(x);
  Class found = kNormal;
  if (magnitude < std::numeric_limits<T>::min() && x != 0) found = kSubnormal;
  if (magnitude > std::numeric_limits<T>::max()) found = kInfinite;
  return (classes & (std::isnan(x) ? kNan : found)) != 0;
}

void DecodeTest(Instruction& in, Builder& b) {
  constexpr uint32_t kClasses[] = {
      kNormal, kSubnormal,           kInfinite,
      kNan,    kNormal | kSubnormal, kNormal | kSubnormal | kInfinite};
  in.ExpectOperands(2);
  const Type type = TakeFloatType(in);
  in.Require(type == kF32 || type == kF64);
  const uint32_t classes = kClasses[in.RequireOneOf(
      {"normal", "subnormal", "infinite", "notanumber", "finite", "number"})];
  const Operation test =
      ForFloat(type, []<typename T>(T) { return Lanewise<HasClass<T>>(); });
  b.Write(in[0], kPred,
          b.Apply(test, b.Read(in[1], type), b.Constant(classes)));
}

constexpr Opcode kOpcodes[] = {
    {"add", DecodeBasic},
    {"sub", DecodeBasic},
    {"mul", DecodeBasic},
    {"fma", DecodeFma},
    {"mad", DecodeFma},
    {"div", DecodeDivide},
    {"rcp", DecodeRoot},
    {"sqrt", DecodeRoot},
    {"rsqrt", DecodeRoot},
    {"ex2", DecodeTranscendental},
    {"lg2", DecodeTranscendental},
    {"sin", DecodeTranscendental},
    {"cos", DecodeTranscendental},
    {"tanh", DecodeTranscendental},
    {"min", DecodeMinOrMax},
    {"max", DecodeMinOrMax},
    {"abs", DecodeSign},
    {"neg", DecodeSign},
    {"copysign", DecodeCopySign},
    {"testp", DecodeTest},
};

}  // namespace

std::span<const Opcode> FloatOpcodes() { return kOpcodes; }

}  // namespace kcall::sim
