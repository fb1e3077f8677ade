#include "compiler/schedule/emit/index_emitter.h"

#include <algorithm>
#include <bit>

namespace kcall {
namespace {

// Indices do not wrap, and saying so lets constant offsets fold into addresses.
Reg Arithmetic(kernel::Opcode opcode, Reg a, Reg b, bool no_wrap) {
  if (!a) return b;
  const int lanes = std::max(a.lanes(), b.lanes());
  return a.builder().Append({.opcode = opcode,
                             .type = {a.dtype(), lanes},
                             .operands = {Splat(a, lanes).instruction(),
                                          Splat(b, lanes).instruction()},
                             .no_wrap = no_wrap});
}

}  // namespace

Expr IndexEmitter::NewVariable(const Expr& extent) {
  values_.emplace_back();
  return Expr::Variable(static_cast<int>(values_.size()) - 1, extent);
}

Expr IndexEmitter::Bind(Reg value, const Expr& extent) {
  Expr variable = NewVariable(extent);
  values_.back() = value;
  return variable;
}

Expr IndexEmitter::Clamp(const Expr& value, const Expr& extent) {
  if (IsNonNegative(extent - 1 - value)) return value;
  return Bind(Min(Emit(value), Emit(extent - 1)), extent);
}

Expr IndexEmitter::Lane(int lanes) {
  const auto [it, is_new] = lanes_.try_emplace(lanes);
  if (is_new)
    it->second = Bind(builder_.LaneIndex({DType::kI32, lanes}), lanes);
  return it->second;
}

bool IndexEmitter::VariesByLane(const Expr& e) const {
  return Mentions(e, [&](const Atom& atom) {
    return atom.has_variables && values_[atom.id].lanes() > 1;
  });
}

Reg IndexEmitter::EmitSize(const Expr& size, DType dtype) {
  if (size.is_constant()) return builder_.Int(dtype, size.constant());
  const int number = std::ranges::find(sizes_, size) - sizes_.begin();
  if (number == sizes_.size()) sizes_.push_back(size);
  return Convert(builder_.Size(number), dtype);
}

Reg IndexEmitter::Emit(const Expr& e, DType dtype) {
  const auto add = [&](Reg a, Reg b) {
    return Arithmetic(kernel::Opcode::kAdd, a, b, dtype == dtype_);
  };
  const auto multiply = [&](Reg a, Reg b) {
    return Arithmetic(kernel::Opcode::kMul, a, b, dtype == dtype_);
  };
  Expr fixed = 0;
  Reg scalar_sum;
  Reg vector_sum;
  for (const Term& term : e.terms()) {
    Expr scale = term.coefficient;
    Reg product;
    for (const AtomPtr& atom : term.factors) {
      if (atom->has_variables) {
        product = multiply(product, Convert(EmitAtom(*atom), dtype));
      } else {
        scale = scale * Expr::FromAtom(atom);
      }
    }
    if (!product) {
      fixed = fixed + scale;
      continue;
    }
    if (scale != 1) product = multiply(product, EmitSize(scale, dtype));
    Reg& sum = product.lanes() > 1 ? vector_sum : scalar_sum;
    sum = add(sum, product);
  }
  for (const Expr& offset : {fixed, Expr(e.constant())}) {
    if (offset != 0) scalar_sum = add(scalar_sum, EmitSize(offset, dtype));
  }
  if (vector_sum) return add(scalar_sum, vector_sum);
  return scalar_sum ? scalar_sum : builder_.Int(dtype, 0);
}

Reg IndexEmitter::EmitAtom(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::kVariable:
      return values_[atom.id];
    case Atom::Kind::kMin:
      return Min(Emit(atom.a), Emit(atom.b));
    case Atom::Kind::kMax:
      return Max(Emit(atom.a), Emit(atom.b));
    default:
      return EmitDivision(atom);
  }
}

Reg IndexEmitter::EmitDivision(const Atom& atom) {
  const bool quotient = atom.kind == Atom::Kind::kFloorDiv;
  const Reg a = Emit(atom.a);
  const uint64_t constant = atom.b.constant();
  if (atom.b.is_constant() && std::has_single_bit(constant)) {
    return quotient ? a >> std::countr_zero(constant) : a & (constant - 1);
  }
  // A lane that is masked off may index an empty tensor.
  const Reg b = Emit(Max(atom.b, 1));
  if (IsNonNegative(atom.a)) {
    const Reg x = Convert(a, UnsignedLike(dtype_));
    const Reg y = Convert(b, UnsignedLike(dtype_));
    return Convert(quotient ? x / y : x % y, dtype_);
  }
  const Reg floor = a / b - Convert(a % b < 0, dtype_);
  return quotient ? floor : a - floor * b;
}

Reg IndexEmitter::Holds(const Expr& margin, int lanes) {
  if (IsNonNegative(margin)) return {};
  if (!VariesByLane(margin)) return Emit(margin) >= 0;
  const Expr vectors = FloorDiv(margin, lanes);
  if (!VariesByLane(vectors)) return Holds(vectors);

  // Compare narrow lane numbers with one bound, and not wide indices with 0.
  const Expr lane = Lane(lanes);
  for (const int sign : {1, -1}) {
    const Expr bound = (margin + lane * sign) * sign;
    if (VariesByLane(bound)) continue;
    const Reg number = Emit(lane, DType::kI32);
    const Reg limit = Emit(Min(Max(bound, -1), lanes), DType::kI32);
    return sign > 0 ? number <= limit : number >= limit;
  }
  return Emit(margin) >= 0;
}

void IndexEmitter::For(const Expr& count, const Expr& bound,
                       absl::FunctionRef<void(const Expr&)> body) {
  if (IsNonNegative(-count)) return;
  if (count == 1) return body(0);
  builder_.For(Emit(0), Emit(count), [&](Reg i) { body(Bind(i, bound)); });
}

}  // namespace kcall
