// cvt, and the changes of format that arithmetic shares with it.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "tests/sim/ptx/decode.h"
#include "tests/sim/ptx/floats.h"

namespace kcall::sim {
namespace {

template <typename F>
Operation ForNarrowFormat(Type type, F f) {
  switch (type.kind) {
    case Type::kBFloat:
      return f(BFloat{});
    case Type::kTensorFloat:
      return f(TensorFloat{});
    case Type::kE4M3:
      return f(E4M3{});
    case Type::kE5M2:
      return f(E5M2{});
    default:
      return f(Half{});
  }
}

template <typename Format>
uint32_t Encode(float x, uint32_t rounding, bool finite) {
  const uint32_t bits =
      Format::Encode(x, static_cast<Rounding>(rounding), finite);
  return std::is_same_v<Format, TensorFloat> ? bits << Format::kDropped : bits;
}

template <typename Format>
uint32_t EncodeNearest(float x) {
  return Encode<Format>(x, static_cast<uint32_t>(Rounding::kNearest), false);
}

template <typename To, typename From>
To ClampInteger(From x) {
  using Limits = std::numeric_limits<To>;
  return static_cast<To>(
      std::clamp<__int128_t>(x, Limits::min(), Limits::max()));
}

Reg IntegerToInteger(Instruction& in, Builder& b, Reg value, Type to,
                     Type from) {
  if (in.Take("sat")) {
    const Operation clamp = ForAnyInteger(to, [&]<typename T>(T) {
      return from.is_signed() ? Lanewise<ClampInteger<T, int64_t>>()
                              : Lanewise<ClampInteger<T, uint64_t>>();
    });
    return b.Apply(clamp, b.Resize(value, from, /*wide=*/true));
  }
  // A register wider than `to` gets the value extended as `to` says.
  value = b.Resize(value, from, to.wide());
  return b.Resize(value, to, to.wide());
}

template <typename T>
Operation FromLongInteger(Type to) {
  if (to == kF64) return Lanewise([](T x) { return static_cast<double>(x); });
  if (to == kF32) return Lanewise([](T x) { return static_cast<float>(x); });
  // A long double holds any integer exactly.
  return Lanewise([](T x) { return RoundToOdd<long double>(x); });
}

// The result is widened, and not yet rounded if `to` is a half.
Reg IntegerToFloat(Builder& b, Reg value, Type to, Type from,
                   Rounding rounding) {
  Rounding now = to.bits >= 32 ? rounding : Rounding::kNearest;
  // The host may convert an unsigned 0 by subtracting, which would round to -0.
  if (!from.is_signed() && now == Rounding::kDown) now = Rounding::kZero;
  if (from.bits <= 16 || (from == kS32 && to.bits >= 32)) {
    const Operation convert = ForFloat(to, []<typename T>(T) {
      return Lanewise([](int32_t x) { return static_cast<T>(x); });
    });
    return b.Apply(convert.Under(now), b.Resize(value, from, /*wide=*/false));
  }
  const Operation convert = from.is_signed() ? FromLongInteger<int64_t>(to)
                                             : FromLongInteger<uint64_t>(to);
  return b.Apply(convert.Under(now), b.Resize(value, from, /*wide=*/true));
}

Reg RoundToIntegral(Builder& b, Reg value, Rounding rounding) {
  const Operation round =
      ForFloat(value.wide ? kF64 : kF32, [&]<typename T>(T) {
        switch (rounding) {
          case Rounding::kZero:
            return Lanewise([](T x) { return Canonical(std::trunc(x)); });
          case Rounding::kDown:
            return Lanewise([](T x) { return Canonical(std::floor(x)); });
          case Rounding::kUp:
            return Lanewise([](T x) { return Canonical(std::ceil(x)); });
          default:
            return Lanewise([](T x) { return Canonical(std::nearbyint(x)); });
        }
      });
  return b.Apply(round, value);
}

// `x` is integral. A NaN gives 0, or the top bit if either type has 64 bits.
template <typename To, typename From>
To ClampFloat(From x) {
  using Limits = std::numeric_limits<To>;
  constexpr bool kLong = sizeof(To) == 8 || sizeof(From) == 8;
  constexpr To kTopBit = static_cast<To>(uint64_t{1} << (8 * sizeof(To) - 1));
  if (std::isnan(x)) return kLong ? kTopBit : 0;
  if (x >= static_cast<From>(Limits::max())) return Limits::max();
  return x <= static_cast<From>(Limits::min()) ? Limits::min()
                                               : static_cast<To>(x);
}

Reg FloatToInteger(Builder& b, Reg value, Type to) {
  const Operation convert = ForAnyInteger(to, [&]<typename T>(T) {
    return value.wide ? Lanewise<ClampFloat<T, double>>()
                      : Lanewise<ClampFloat<T, float>>();
  });
  return b.Apply(convert, value);
}

// The result is widened, and not yet rounded if `to` is narrower than f32.
Reg FloatToFloat(Builder& b, Reg value, Type to, Rounding rounding) {
  if (value.wide == (to == kF64)) return value;
  if (to == kF64) {
    return b.Apply(Lanewise([](float x) { return double{x}; }), value);
  }
  if (to != kF32) return b.Apply(Lanewise<RoundToOdd<double>>(), value);
  const Operation narrow =
      Lanewise([](double x) { return static_cast<float>(x); });
  return b.Apply(narrow.Under(rounding), value);
}

// The modifiers of a conversion that involves a float.
struct Conversion {
  Conversion(Instruction& in, Type to, Type from)
      : to(to),
        from(from),
        rounding(in.Take("rna") ? Rounding::kNearestAway : in.TakeRounding()),
        integral(in.TakeOneOf({"rni", "rzi", "rmi", "rpi"})),
        flush(in.Take("ftz")),
        saturate(in.Take("sat")),
        rectify(in.Take("relu")),
        finite(in.Take("satfinite")) {
    if (to.is_integer()) {
      in.Require(integral >= 0 && !rounding);
    } else if (from.is_integer() || to.bits < from.bits) {
      in.Require(integral < 0 && rounding);
    }
    in.Require(finite || to.bits != 8 || to.is_integer());
  }

  Reg Apply(Builder& b, Reg value) const {
    const Rounding mode = rounding.value_or(Rounding::kNearest);
    if (from.is_integer()) {
      value = IntegerToFloat(b, value, to, from, mode);
    } else {
      if (flush && from == kF32) value = FlushSubnormal(b, value, kF32);
      value = Widen(b, value, from);
      if (integral >= 0) {
        value = RoundToIntegral(b, value, static_cast<Rounding>(integral));
      }
      if (to.is_integer()) return FloatToInteger(b, value, to);
      value = FloatToFloat(b, value, to, mode);
    }
    if (saturate) value = Saturate(b, value);
    if (rectify) value = Rectify(b, value);
    if (flush && to == kF32) value = FlushSubnormal(b, value, kF32);
    return Narrow(b, value, to, mode, finite);
  }

  Type to;
  Type from;
  std::optional<Rounding> rounding;
  int integral;
  bool flush;
  bool saturate;
  bool rectify;
  bool finite;
};

// cvt.pack.sat.{s16,u16,s8,u8}.s32
void DecodePack(Instruction& in, Builder& b, Type to, Type from) {
  const bool bytes = to.bits == 8;
  in.ExpectOperands(bytes ? 4 : 3);
  in.Require(in.Take("sat") && from == kS32 && to.is_integer() &&
             (bytes ? in.Take("b32") : to.bits == 16));
  const auto clamped = [&](const Operand& operand) {
    const Operation clamp = ForAnyInteger(
        to, []<typename T>(T) { return Lanewise<ClampInteger<T, int64_t>>(); });
    return b.Apply(clamp, b.Resize(b.Read(operand, kS32), kS32, true));
  };
  Reg result = JoinParts(b, clamped(in[2]), clamped(in[1]), to.bits);
  if (bytes) result = JoinParts(b, result, b.Read(in[3], kB32), 16);
  b.Write(in[0], kB32, result);
}

void DecodeConvert(Instruction& in, Builder& b) {
  const Type to = in.TakeType();
  const Type from = in.TakeType();
  in.Require(to.kind > Type::kBits && from.kind > Type::kBits);
  if (in.Take("pack")) return DecodePack(in, b, to, from);
  in.Require(to.packed ? to.is_float() && from.is_float() : !from.packed);
  const bool two_sources = to.packed && !from.packed;
  in.ExpectOperands(two_sources ? 3 : 2);
  const auto source = [&](int element) {
    // The first of two sources becomes the upper half.
    const Operand& operand = in[two_sources ? 2 - element : 1];
    return ElementOf(b, b.Read(operand, from, Builder::kOrWider), from,
                     element);
  };
  Reg result;
  if (to.is_integer() && from.is_integer()) {
    result = IntegerToInteger(in, b, source(0), to, from);
  } else {
    const Conversion conversion(in, to.element(), from.element());
    result = ForEachElement(b, to, [&](int element) {
      return conversion.Apply(b, source(element));
    });
  }
  b.Write(in[0], to, result, Builder::kOrWider);
}

constexpr Opcode kOpcodes[] = {{"cvt", DecodeConvert}};

}  // namespace

Reg Widen(Builder& b, Reg value, Type type) {
  if (type.bits >= 32) return value;
  return b.Apply(
      ForNarrowFormat(type, []<typename Format>(
                                Format) { return Lanewise<Format::Decode>(); }),
      value);
}

Reg Narrow(Builder& b, Reg value, Type type, Rounding rounding, bool finite) {
  if (type == kF32 || type == kF64) return value;
  const bool plain = rounding == Rounding::kNearest && !finite;
  const Operation encode = ForNarrowFormat(type, [&]<typename Format>(Format) {
    return plain ? Lanewise<EncodeNearest<Format>>()
                 : Lanewise<Encode<Format>>();
  });
  return b.Apply(encode, value, b.Constant(static_cast<uint32_t>(rounding)),
                 b.Constant(finite));
}

Reg FlushSubnormal(Builder& b, Reg value, Type type) {
  const int fraction_bits =
      type == kF64 ? 52 : (type == kF32 ? 23 : (type == kF16 ? 10 : 7));
  const uint64_t sign = uint64_t{1} << (type.bits - 1);
  const uint64_t exponent = (sign - 1) >> fraction_bits << fraction_bits;
  const Operation flush = ForWord(type, []<typename T>(T) {
    return Lanewise(
        [](T x, T exponent, T sign) { return x & exponent ? x : x & sign; });
  });
  return b.Apply(flush, value, b.Constant(exponent, type.wide()),
                 b.Constant(sign, type.wide()));
}

Reg Saturate(Builder& b, Reg value) {
  const Operation clamp = ForFloat(value.wide ? kF64 : kF32, []<typename T>(T) {
    return Lanewise([](T x) -> T { return x > 0 ? (x < 1 ? x : 1) : 0; });
  });
  return b.Apply(clamp, value);
}

Reg Rectify(Builder& b, Reg value) {
  return b.Apply(Lanewise([](float x) { return x <= 0 ? 0.0f : x; }), value);
}

std::span<const Opcode> ConvertOpcodes() { return kOpcodes; }

}  // namespace kcall::sim
