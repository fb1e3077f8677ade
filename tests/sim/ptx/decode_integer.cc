// Integer arithmetic.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "tests/sim/ptx/decode.h"

namespace kcall::sim {
namespace {

// What the ISA leaves unspecified must not look like an answer.
constexpr uint64_t kUnspecified = 0x5bad'd1f0'5bad'd1f0;

template <typename T>
using Doubled = std::conditional_t<
    sizeof(T) == 8,
    std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>,
    std::conditional_t<
        sizeof(T) == 4,
        std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
        std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>>;

Type TakeIntegerType(Instruction& in, bool may_be_packed = false) {
  const Type type = in.TakeType();
  in.Require((type.kind == Type::kSigned || type.kind == Type::kUnsigned) &&
             type.bits >= 16 && (may_be_packed || !type.packed));
  return type;
}

void Binary(Instruction& in, Builder& b, Type type, Operation operation) {
  in.ExpectOperands(3);
  const Reg x = b.Read(in[1], type);
  const Reg y = b.Read(in[2], type);
  b.Write(in[0], type, ForEachElement(b, type, [&](int i) {
            return b.Apply(operation, ElementOf(b, x, type, i),
                           ElementOf(b, y, type, i));
          }));
}

// Writes x + y or x - y, through the carry flag as `in` asks. A subtraction
// adds the complement, so its flag is set if it did not borrow. The ISA does
// not say so, but nvcc's 128-bit division reads that flag with addc.
void WriteWithCarry(Instruction& in, Builder& b, Type type, Reg x, Reg y) {
  in.Require(type.bits >= 32 && !type.packed);
  const bool subtract = in.opcode().starts_with("sub");
  const Reg carry =
      in.opcode().ends_with('c') ? b.Carry() : b.Constant(subtract);
  const Reg sum = ForWord(type, [&]<typename T>(T) {
    if (subtract) y = b.Apply(Lanewise([](T y) { return ~y; }), y);
    const Reg sum = b.Apply(
        Lanewise([](T x, T y, bool c) -> T { return x + y + c; }), x, y, carry);
    if (!in.Take("cc")) return sum;
    const Operation carries =
        Lanewise([](T x, T y, bool c) { return c ? x >= ~y : x > ~y; });
    b.Move(b.Carry(), b.Apply(carries, x, y, carry));
    return sum;
  });
  b.Write(in[0], type, sum);
}

bool UsesCarry(const Instruction& in) {
  return in.opcode().ends_with('c') || in.Has("cc");
}

template <int64_t kSign>
int32_t SaturatedSum(int32_t x, int32_t y) {
  return static_cast<int32_t>(
      std::clamp<int64_t>(x + kSign * y, INT32_MIN, INT32_MAX));
}

Operation Sum(Instruction& in, Type type, bool subtract) {
  if (type == kS32 && in.Take("sat")) {
    return subtract ? Lanewise<SaturatedSum<-1>>()
                    : Lanewise<SaturatedSum<1>>();
  }
  if (!subtract) return IntegerAdd(type.wide());
  return ForWord(type, []<typename T>(T) {
    return Lanewise([](T x, T y) { return x - y; });
  });
}

void DecodeAddOrSubtract(Instruction& in, Builder& b) {
  const bool subtract = in.opcode().starts_with("sub");
  const Type type = TakeIntegerType(in, /*may_be_packed=*/!subtract);
  if (!UsesCarry(in)) return Binary(in, b, type, Sum(in, type, subtract));
  in.ExpectOperands(3);
  WriteWithCarry(in, b, type, b.Read(in[1], type), b.Read(in[2], type));
}

enum Half { kLow, kHigh, kWide };

Operation Product(Type type, int half) {
  if (half == kLow) {
    return ForWord(type, []<typename T>(T) {
      return Lanewise([](T x, T y) { return x * y; });
    });
  }
  return ForInteger(type, [&]<typename T>(T) {
    if constexpr (sizeof(T) < 8) {
      if (half == kWide) {
        return Lanewise([](T x, T y) { return Doubled<T>{x} * y; });
      }
    }
    return Lanewise([](T x, T y) {
      return static_cast<T>(Doubled<T>{x} * y >> (8 * sizeof(T)));
    });
  });
}

template <typename T, int kShift>
T Multiply24(T x, T y) {
  return static_cast<T>(Doubled<T>{x << 8 >> 8} * (y << 8 >> 8) >> kShift);
}

Operation Product24(Type type, int half) {
  if (half == kLow) {
    return type.is_signed() ? Lanewise<Multiply24<int32_t, 0>>()
                            : Lanewise<Multiply24<uint32_t, 0>>();
  }
  return type.is_signed() ? Lanewise<Multiply24<int32_t, 16>>()
                          : Lanewise<Multiply24<uint32_t, 16>>();
}

// mul, mad, madc, mul24 and mad24.
void DecodeMultiply(Instruction& in, Builder& b) {
  const bool adds = in.opcode().starts_with("mad");
  const bool narrow = in.opcode().ends_with("24");
  in.ExpectOperands(adds ? 4 : 3);
  const Type type = TakeIntegerType(in);
  const int half = in.RequireOneOf({"lo", "hi", "wide"});
  in.Require(narrow ? half != kWide && type.bits == 32
                    : half != kWide || !type.wide());
  Type result = type;
  if (half == kWide) result.bits *= 2;

  const Reg product =
      b.Apply(narrow ? Product24(type, half) : Product(type, half),
              b.Read(in[1], type), b.Read(in[2], type));
  if (!adds) return b.Write(in[0], result, product);
  const Reg addend = b.Read(in[3], result);
  if (UsesCarry(in)) return WriteWithCarry(in, b, result, product, addend);
  b.Write(in[0], result, b.Apply(Sum(in, result, false), product, addend));
}

template <typename T>
T Negate(T x) {
  return static_cast<T>(0 - static_cast<uint64_t>(x));
}

template <typename T>
T Quotient(T x, T y) {
  if (y == 0) return static_cast<T>(kUnspecified);
  if (std::is_signed_v<T> && y == static_cast<T>(-1)) return Negate(x);
  return x / y;
}

template <typename T>
T Remainder(T x, T y) {
  if (y == 0) return static_cast<T>(kUnspecified);
  if (std::is_signed_v<T> && y == static_cast<T>(-1)) return 0;
  return x % y;
}

void DecodeDivide(Instruction& in, Builder& b) {
  const Type type = TakeIntegerType(in);
  Binary(in, b, type, ForInteger(type, [&]<typename T>(T) {
           return in.opcode() == "div" ? Lanewise<Quotient<T>>()
                                       : Lanewise<Remainder<T>>();
         }));
}

template <typename T, bool kMin, bool kRectify>
T Extreme(T x, T y) {
  const T result = (x < y) == kMin ? x : y;
  return kRectify && result < 0 ? 0 : result;
}

void DecodeMinOrMax(Instruction& in, Builder& b) {
  const Type type = TakeIntegerType(in, /*may_be_packed=*/true);
  const bool is_min = in.opcode() == "min";
  const Operation operation = ForInteger(type.element(), [&]<typename T>(T) {
    if constexpr (std::is_signed_v<T> && sizeof(T) < 8) {
      if (in.Take("relu")) {
        return is_min ? Lanewise<Extreme<T, true, true>>()
                      : Lanewise<Extreme<T, false, true>>();
      }
    }
    return is_min ? Lanewise<Extreme<T, true, false>>()
                  : Lanewise<Extreme<T, false, false>>();
  });
  Binary(in, b, type, operation);
}

void DecodeSign(Instruction& in, Builder& b) {
  in.ExpectOperands(2);
  const Type type = TakeIntegerType(in);
  in.Require(type.is_signed());
  const Operation operation = ForUnsigned(type, [&]<typename U>(U) {
    using T = std::make_signed_t<U>;
    return in.opcode() == "neg"
               ? Lanewise([](T x) { return Negate(x); })
               : Lanewise([](T x) { return x < 0 ? Negate(x) : x; });
  });
  b.Write(in[0], type, b.Apply(operation, b.Read(in[1], type)));
}

void DecodeSumOfDifference(Instruction& in, Builder& b) {
  in.ExpectOperands(4);
  const Type type = TakeIntegerType(in);
  const Operation operation = ForInteger(type, []<typename T>(T) {
    return Lanewise([](T x, T y, T z) {
      const uint64_t difference = static_cast<uint64_t>(x) - y;
      return static_cast<T>(z + (x < y ? -difference : difference));
    });
  });
  b.Write(in[0], type,
          b.Apply(operation, b.Read(in[1], type), b.Read(in[2], type),
                  b.Read(in[3], type)));
}

// dp4a and dp2a.
void DecodeDotProduct(Instruction& in, Builder& b) {
  in.ExpectOperands(4);
  const bool pairs = in.opcode() == "dp2a";
  const int first_byte = pairs ? 2 * in.RequireOneOf({"lo", "hi"}) : 0;
  const Type left = {TakeIntegerType(in).kind, uint8_t(pairs ? 16 : 8)};
  const Type right = {TakeIntegerType(in).kind, 8};
  const auto part = [&](const Operand& operand, Type type, int index) {
    const Reg bits = ExtractPart(b, b.Read(operand, kB32), type.bits, index);
    return b.Resize(bits, type, /*wide=*/false);
  };
  Reg sum = b.Read(in[3], kB32);
  for (int i = 0; i < (pairs ? 2 : 4); ++i) {
    const Reg product = b.Apply(Product(kB32, kLow), part(in[1], left, i),
                                part(in[2], right, first_byte + i));
    sum = b.Apply(IntegerAdd(false), sum, product);
  }
  b.Write(in[0], kB32, sum);
}

constexpr Opcode kOpcodes[] = {
    {"add", DecodeAddOrSubtract}, {"addc", DecodeAddOrSubtract},
    {"sub", DecodeAddOrSubtract}, {"subc", DecodeAddOrSubtract},
    {"mul", DecodeMultiply},      {"mul24", DecodeMultiply},
    {"mad", DecodeMultiply},      {"mad24", DecodeMultiply},
    {"madc", DecodeMultiply},     {"sad", DecodeSumOfDifference},
    {"div", DecodeDivide},        {"rem", DecodeDivide},
    {"min", DecodeMinOrMax},      {"max", DecodeMinOrMax},
    {"abs", DecodeSign},          {"neg", DecodeSign},
    {"dp4a", DecodeDotProduct},   {"dp2a", DecodeDotProduct},
};

}  // namespace

Operation IntegerAdd(bool wide) {
  return wide ? Lanewise([](uint64_t x, uint64_t y) { return x + y; })
              : Lanewise([](uint32_t x, uint32_t y) { return x + y; });
}

std::span<const Opcode> IntegerOpcodes() { return kOpcodes; }

}  // namespace kcall::sim
