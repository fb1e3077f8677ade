// Moves, logic, shifts and bit fields.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "tests/sim/ptx/decode.h"

namespace kcall::sim {
namespace {

template <typename T>
constexpr uint32_t kWidth = 8 * sizeof(T);

Type TakeBitsType(Instruction& in, int least_bits) {
  const Type type = in.TakeType();
  in.Require(type.is_integer() && !type.packed && type.bits >= least_bits);
  return type;
}

// Applies `operation` to the source operands, whose types are `sources`.
void Simple(Instruction& in, Builder& b, Operation operation, Type result,
            std::initializer_list<Type> sources) {
  in.ExpectOperands(1 + sources.size());
  Reg values[4];
  int count = 0;
  for (const Type type : sources) {
    values[count] = b.Read(in[count + 1], type);
    ++count;
  }
  b.Write(in[0], result,
          b.Apply(operation, values[0], values[1], values[2], values[3]));
}

Type PartType(Instruction& in, Type whole, const Operand& list) {
  const size_t count = list.items.size();
  in.Require((count == 1 || count == 2 || count == 4) &&
             whole.bits / count >= 8);
  return {Type::kBits, static_cast<uint8_t>(whole.bits / count)};
}

Reg Pack(Instruction& in, Builder& b, Type type, const Operand& list) {
  const Type part = PartType(in, type, list);
  std::vector<Reg> parts;
  for (const Operand& item : list.items) parts.push_back(b.Read(item, part));
  for (int bits = part.bits; bits < type.bits; bits *= 2) {
    for (int i = 0; i < type.bits / bits / 2; ++i) {
      parts[i] = JoinParts(b, parts[2 * i], parts[2 * i + 1], bits);
    }
  }
  return parts[0];
}

void DecodeMove(Instruction& in, Builder& b) {
  in.ExpectOperands(2);
  const Type type = in.TakeType();
  const Reg value = in[1].kind == Operand::kList ? Pack(in, b, type, in[1])
                                                 : b.Read(in[1], type);
  if (in[0].kind != Operand::kList) return b.Write(in[0], type, value);
  const Type part = PartType(in, type, in[0]);
  if (part.bits == type.bits) return b.Write(in[0].items[0], type, value);
  for (size_t i = 0; i < in[0].items.size(); ++i) {
    b.Write(in[0].items[i], part, ExtractPart(b, value, part.bits, i));
  }
}

Type TakeLogicType(Instruction& in) {
  return in.Take("pred") ? kPred : TakeBitsType(in, 16);
}

void DecodeLogic(Instruction& in, Builder& b) {
  const Type type = TakeLogicType(in);
  const Operation operation = ForWord(type, [&]<typename T>(T) {
    if (in.opcode() == "xor") return Lanewise([](T x, T y) { return x ^ y; });
    return (in.opcode() == "and" ? Lanewise([](T x, T y) { return x & y; })
                                 : Lanewise([](T x, T y) { return x | y; }))
        .As(Dependence::kBits);
  });
  Simple(in, b, operation, type, {type, type});
}

void DecodeNot(Instruction& in, Builder& b) {
  const Type type = TakeLogicType(in);
  const Operation operation = ForUnsigned(type, [&]<typename T>(T) {
    return in.opcode() == "not" ? Lanewise([](T x) -> T { return ~x; })
                                : Lanewise([](T x) -> T { return x == 0; });
  });
  Simple(in, b, operation, type, {type});
}

uint32_t LookUp(uint32_t x, uint32_t y, uint32_t z, uint32_t table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    result |= (row & 4 ? x : ~x) & (row & 2 ? y : ~y) & (row & 1 ? z : ~z) &
              -(table >> row & 1);
  }
  return result;
}

void DecodeLogic3(Instruction& in, Builder& b) {
  in.RequireOneOf({"b32"});
  Simple(in, b, Lanewise<LookUp>().As(Dependence::kBits), kB32,
         {kB32, kB32, kB32, kB32});
}

template <typename T>
T ShiftLeft(T x, uint32_t count) {
  return count >= kWidth<T> ? 0 : x << count;
}

template <typename T>
T ShiftRight(T x, uint32_t count) {
  if (std::is_signed_v<T>) count = std::min(count, kWidth<T> - 1);
  return count >= kWidth<T> ? 0 : x >> count;
}

void DecodeShift(Instruction& in, Builder& b) {
  const Type type = TakeBitsType(in, 16);
  const Operation operation =
      in.opcode() == "shl"
          ? ForUnsigned(type,
                        []<typename T>(T) { return Lanewise<ShiftLeft<T>>(); })
          : ForInteger(type,
                       []<typename T>(T) { return Lanewise<ShiftRight<T>>(); });
  Simple(in, b, operation.As(Dependence::kBits), type, {type, kB32});
}

template <bool kLeft, bool kClamp>
uint32_t FunnelShift(uint32_t low, uint32_t high, uint32_t count) {
  count = kClamp ? std::min(count, 32u) : count & 31;
  const uint64_t both = uint64_t{high} << 32 | low;
  return kLeft ? both << count >> 32 : both >> count;
}

void DecodeFunnelShift(Instruction& in, Builder& b) {
  in.RequireOneOf({"b32"});
  const Operation operations[2][2] = {{Lanewise<FunnelShift<false, false>>(),
                                       Lanewise<FunnelShift<false, true>>()},
                                      {Lanewise<FunnelShift<true, false>>(),
                                       Lanewise<FunnelShift<true, true>>()}};
  const int direction = in.RequireOneOf({"r", "l"});
  const int mode = in.RequireOneOf({"wrap", "clamp"});
  Simple(in, b, operations[direction][mode].As(Dependence::kBits), kB32,
         {kB32, kB32, kB32});
}

template <typename T>
T Reverse(T x) {
  T result = 0;
  for (uint32_t bit = 0; bit < kWidth<T>; ++bit) {
    result = result << 1 | (x >> bit & 1);
  }
  return result;
}

// popc, clz and brev.
void DecodeBitCount(Instruction& in, Builder& b) {
  const Type type = TakeBitsType(in, 32);
  const Operation operation = ForWord(type, [&]<typename T>(T) {
    if (in.opcode() == "brev") return Lanewise<Reverse<T>>();
    return in.opcode() == "popc"
               ? Lanewise([](T x) { return std::popcount(x); })
               : Lanewise([](T x) { return std::countl_zero(x); });
  });
  Simple(in, b, operation, in.opcode() == "brev" ? type : kB32, {type});
}

template <typename T, bool kAsShift>
uint32_t FindTopBit(T x) {
  const auto bits = static_cast<std::make_unsigned_t<T>>(x < 0 ? ~x : x);
  if (bits == 0) return ~0u;
  return kAsShift ? std::countl_zero(bits) : std::bit_width(bits) - 1;
}

void DecodeFindBit(Instruction& in, Builder& b) {
  const Type type = TakeBitsType(in, 32);
  const bool as_shift = in.Take("shiftamt");
  const Operation operation = ForInteger(type, [&]<typename T>(T) {
    return as_shift ? Lanewise<FindTopBit<T, true>>()
                    : Lanewise<FindTopBit<T, false>>();
  });
  Simple(in, b, operation, kB32, {type});
}

template <typename T>
T ExtractField(T x, uint8_t position, uint8_t length) {
  using U = std::make_unsigned_t<T>;
  if (length == 0) return 0;
  const uint32_t spare = kWidth<T> - std::min<uint32_t>(length, kWidth<T>);
  const U field = static_cast<U>(ShiftRight(x, position));
  return static_cast<T>(field << spare) >> spare;
}

void DecodeExtractField(Instruction& in, Builder& b) {
  const Type type = TakeBitsType(in, 32);
  const Operation operation = ForInteger(
      type, []<typename T>(T) { return Lanewise<ExtractField<T>>(); });
  Simple(in, b, operation.As(Dependence::kBits), type, {type, kB32, kB32});
}

template <typename T>
T InsertField(T field, T base, uint8_t position, uint8_t length) {
  const T mask = ShiftLeft<T>(ShiftLeft<T>(1, length) - 1, position);
  return (base & ~mask) | (ShiftLeft(field, position) & mask);
}

void DecodeInsertField(Instruction& in, Builder& b) {
  const Type type = TakeBitsType(in, 32);
  const Operation operation =
      ForWord(type, []<typename T>(T) { return Lanewise<InsertField<T>>(); });
  Simple(in, b, operation.As(Dependence::kBits), type,
         {type, type, kB32, kB32});
}

// szext and bmsk, whose positions and lengths wrap or clamp at 32.
void DecodeClampedField(Instruction& in, Builder& b) {
  in.ExpectOperands(3);
  const Type type = TakeBitsType(in, 32);
  in.Require(!type.wide());
  const Operation limit =
      in.RequireOneOf({"wrap", "clamp"}) == 0
          ? Lanewise([](uint32_t x) { return x & 31; })
          : Lanewise([](uint32_t x) { return x < 32 ? x : 32; });
  const Reg x = b.Read(in[1], type);
  const Reg length = b.Apply(limit, b.Read(in[2], kB32));
  const Reg zero = b.Constant(0);
  if (in.opcode() == "bmsk") {
    return b.Write(in[0], type,
                   b.Apply(Lanewise<InsertField<uint32_t>>(), b.Constant(~0u),
                           zero, b.Apply(limit, x), length));
  }
  const Operation extract = type.is_signed()
                                ? Lanewise<ExtractField<int32_t>>()
                                : Lanewise<ExtractField<uint32_t>>();
  b.Write(in[0], type, b.Apply(extract, x, zero, length));
}

uint32_t Permute(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint32_t selector = selectors >> 4 * i;
    const uint32_t byte = (selector & 4 ? high : low) >> 8 * (selector & 3);
    result |= ((selector & 8 ? -(byte >> 7 & 1) : byte) & 0xff) << 8 * i;
  }
  return result;
}

void DecodePermute(Instruction& in, Builder& b) {
  // For each named mode, the selectors that its four settings stand for.
  constexpr uint64_t kModes[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                 0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  in.ExpectOperands(4);
  in.RequireOneOf({"b32"});
  Reg selectors = b.Read(in[3], kB32);
  const int mode = in.TakeOneOf({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (mode >= 0) {
    selectors = b.Apply(Lanewise([](uint64_t table, uint32_t setting) {
                          return uint32_t(table >> 16 * (setting & 3));
                        }),
                        b.Constant(kModes[mode], true), selectors);
  }
  b.Write(in[0], kB32,
          b.Apply(Lanewise<Permute>().As(Dependence::kBits),
                  b.Read(in[1], kB32), b.Read(in[2], kB32), selectors));
}

constexpr Opcode kOpcodes[] = {
    {"mov", DecodeMove},          {"and", DecodeLogic},
    {"or", DecodeLogic},          {"xor", DecodeLogic},
    {"not", DecodeNot},           {"cnot", DecodeNot},
    {"lop3", DecodeLogic3},       {"shl", DecodeShift},
    {"shr", DecodeShift},         {"shf", DecodeFunnelShift},
    {"popc", DecodeBitCount},     {"clz", DecodeBitCount},
    {"brev", DecodeBitCount},     {"bfind", DecodeFindBit},
    {"bfe", DecodeExtractField},  {"bfi", DecodeInsertField},
    {"bmsk", DecodeClampedField}, {"szext", DecodeClampedField},
    {"prmt", DecodePermute},
};

}  // namespace

Reg ExtractPart(Builder& b, Reg whole, int part_bits, int index) {
  if (index == 0 && !whole.wide) return whole;
  const Operation extract =
      ForWord(whole.wide ? kB64 : kB32, []<typename T>(T) {
        return Lanewise([](T x, uint32_t shift) {
          return static_cast<uint32_t>(x >> shift);
        });
      });
  return b.Apply(extract.As(Dependence::kCopy), whole,
                 b.Constant(static_cast<uint64_t>(part_bits) * index));
}

Reg JoinParts(Builder& b, Reg low, Reg high, int part_bits) {
  if (part_bits == 32) {
    const Operation join =
        Lanewise([](uint32_t x, uint32_t y) { return uint64_t{y} << 32 | x; });
    return b.Apply(join.As(Dependence::kBits), low, high);
  }
  const Operation join = Lanewise([](uint32_t x, uint32_t y, uint32_t bits) {
    return y << bits | (x & ((1u << bits) - 1));
  });
  return b.Apply(join.As(Dependence::kBits), low, high, b.Constant(part_bits));
}

std::span<const Opcode> BitOpcodes() { return kOpcodes; }

}  // namespace kcall::sim
