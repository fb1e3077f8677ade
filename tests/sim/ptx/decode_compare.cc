// Comparisons and selections.

#include <cstdint>

#include "tests/sim/ptx/decode.h"

namespace kcall::sim {
namespace {

// A comparison is the set of outcomes for which it holds.
enum Outcome : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <typename T>
bool Holds(T x, T y, uint32_t outcomes) {
  uint32_t outcome = x < y ? kLess : kUnordered;
  if (x == y) outcome = kEqual;
  if (x > y) outcome = kGreater;
  return (outcome & outcomes) != 0;
}

uint32_t TakeOutcomes(Instruction& in, Type type) {
  const int ordered = in.TakeOneOf({"lt", "eq", "le", "gt", "ne", "ge"});
  if (ordered >= 0) return kLess + ordered;
  if (type.is_float()) {
    return (kLess | kEqual | kGreater) +
           in.RequireOneOf(
               {"num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  }
  in.Require(!type.is_signed());
  constexpr uint32_t kUnsigned[] = {kLess, kLess | kEqual, kGreater,
                                    kGreater | kEqual};
  return kUnsigned[in.RequireOneOf({"lo", "ls", "hi", "hs"})];
}

Operation Comparator(Type type) {
  const auto compare = []<typename T>(T) { return Lanewise<Holds<T>>(); };
  return type.is_float() ? ForFloat(type, compare) : ForInteger(type, compare);
}

// What set and setp share: comparing operands 1 and 2, and folding in a third.
class Comparison {
 public:
  Comparison(Instruction& in, Builder& b, Type type)
      : in_(in),
        b_(b),
        type_(type),
        outcomes_(TakeOutcomes(in, type)),
        flush_(type.is_float() && in.Take("ftz")),
        fold_(in.TakeOneOf({"and", "or", "xor"})) {
    in.Require(type.bits >= 16 && type.kind <= Type::kBFloat);
    in.ExpectOperands(fold_ < 0 ? 3 : 4);
  }

  Reg Compare(int element) {
    return b_.Apply(Comparator(type_), Input(1, element), Input(2, element),
                    b_.Constant(outcomes_));
  }

  Reg Fold(Reg result) {
    if (fold_ < 0) return result;
    const Operation folds[] = {
        Lanewise([](bool x, bool y) { return x && y; }).As(Dependence::kBits),
        Lanewise([](bool x, bool y) { return x || y; }).As(Dependence::kBits),
        Lanewise([](bool x, bool y) { return x != y; })};
    return b_.Apply(folds[fold_], result, b_.Read(in_[3], kPred));
  }

 private:
  Reg Input(int operand, int element) {
    Reg value = ElementOf(b_, b_.Read(in_[operand], type_), type_, element);
    if (flush_) value = FlushSubnormal(b_, value, type_.element());
    return type_.is_float() ? Widen(b_, value, type_.element()) : value;
  }

  Instruction& in_;
  Builder& b_;
  Type type_;
  uint32_t outcomes_;
  bool flush_;
  int fold_;
};

void DecodeSetPredicate(Instruction& in, Builder& b) {
  const Type type = in.TakeType();
  Comparison comparison(in, b, type);
  const Reg result = comparison.Compare(0);
  if (in[0].kind != Operand::kList) {
    return b.Write(in[0], kPred, comparison.Fold(result));
  }
  in.Require(in[0].items.size() == 2);
  const Reg first = comparison.Fold(result);
  const Reg second =
      comparison.Fold(type.packed ? comparison.Compare(1) : b.Not(result));
  b.Write(in[0].items[0], kPred, first);
  b.Write(in[0].items[1], kPred, second);
}

uint32_t TrueValue(Type type) {
  if (type == kF32) return 0x3f80'0000;
  if (type == kBF16) return 0x3f80;
  return type == kF16 ? 0x3c00 : ~0u;
}

void DecodeSet(Instruction& in, Builder& b) {
  const Type result = in.TakeType();
  const Type type = in.TakeType();
  in.Require(!result.wide());
  Comparison comparison(in, b, type);
  b.Write(in[0], result, ForEachElement(b, type, [&](int element) {
            return b.Select(comparison.Fold(comparison.Compare(element)),
                            b.Constant(TrueValue(result.element())),
                            b.Constant(0));
          }));
}

// selp, and slct, which asks whether its last operand is at least zero.
void DecodeSelect(Instruction& in, Builder& b) {
  in.ExpectOperands(4);
  const Type type = in.TakeType();
  const Type tested = in.opcode() == "selp" ? kPred : in.TakeType();
  Reg choice = b.Read(in[3], tested);
  if (in.opcode() == "slct") {
    in.Require(tested == kS32 || tested == kF32);
    if (tested == kF32 && in.Take("ftz")) {
      choice = FlushSubnormal(b, choice, kF32);
    }
    choice = b.Apply(Comparator(tested), choice, b.Constant(0),
                     b.Constant(kGreater | kEqual));
  }
  b.Write(in[0], type,
          b.Select(choice, b.Read(in[1], type), b.Read(in[2], type)));
}

constexpr Opcode kOpcodes[] = {
    {"setp", DecodeSetPredicate},
    {"set", DecodeSet},
    {"selp", DecodeSelect},
    {"slct", DecodeSelect},
};

}  // namespace

std::span<const Opcode> CompareOpcodes() { return kOpcodes; }

}  // namespace kcall::sim
