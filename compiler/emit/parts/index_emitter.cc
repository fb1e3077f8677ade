#include "compiler/emit/parts/index_emitter.h"

#include <algorithm>
#include <bit>

namespace kcall {
namespace {

using kernel::Opcode;

// The parts that EmitSum adds up: each term that varies, the terms that are
// fixed for a run, and the constant.
std::vector<Expr> Summands(const Expr& e) {
  std::vector<Expr> summands = {e.constant()};
  std::vector<Term> fixed;
  for (const Term& term : e.terms()) {
    if (std::ranges::any_of(term.factors, &Atom::has_variables)) {
      summands.push_back(Expr::FromTerms({term}));
    } else {
      fixed.push_back(term);
    }
  }
  summands.push_back(Expr::FromTerms(std::move(fixed)));
  return summands;
}

// Whether the term's numbers are each within `limit`, so that working out its
// bounds cannot itself wrap.
bool HasSmallNumbers(const Term& term, int64_t limit) {
  const auto is_small = [&](const std::optional<Expr>& e) {
    return !e || (-limit <= e->constant() && e->constant() <= limit);
  };
  return is_small(term.coefficient) &&
         std::ranges::all_of(term.factors, [&](const AtomPtr& atom) {
           return is_small(atom->lower) && is_small(atom->upper);
         });
}

}  // namespace

int64_t LargestNarrowIndex(int checked_bits) {
  return (int64_t{1} << ((checked_bits > 0 ? checked_bits : 32) - 1)) - 1;
}

Expr IndexEmitter::NewVariable(const Expr& extent) {
  values_.emplace_back();
  return Expr::Variable(static_cast<int>(values_.size()) - 1, extent);
}

Expr IndexEmitter::Bind(Reg value, const Expr& extent) {
  Expr variable = NewVariable(extent);
  values_.back() = value;
  if (options_.checked_bits > 0 && extent.is_constant() && extent != 0) {
    TrapUnless(Convert(value, DType::kI64), 0, extent.constant() - 1);
  }
  return variable;
}

Expr IndexEmitter::Clamp(const Expr& value, const Expr& extent) {
  if (IsNonNegative(extent - 1 - value)) return value;
  const auto [wanted, last] = EmitPair(value, extent - 1);
  return Bind(Min(wanted, last), extent);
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

int64_t IndexEmitter::LaneStride(const Expr& e, int lanes) {
  const Expr lane = Lane(lanes);
  for (const Term& term : e.terms()) {
    if (term.factors.size() == 1 && Expr::FromAtom(term.factors[0]) == lane &&
        !VariesByLane(e - lane * term.coefficient)) {
      return term.coefficient;
    }
  }
  return 0;
}

Reg IndexEmitter::EmitSize(const Expr& size, DType dtype) {
  if (size.is_constant()) return builder_.Int(dtype, size.constant());
  const int number = std::ranges::find(sizes_, size) - sizes_.begin();
  if (number == sizes_.size()) sizes_.push_back(size);
  return Convert(builder_.Size(number), dtype);
}

bool IndexEmitter::FitsNarrow(const Expr& e, bool may_assume) const {
  const int64_t limit = LargestNarrowIndex(options_.checked_bits);
  for (const Term& term : e.terms()) {
    if (!HasSmallNumbers(term, limit)) return false;
  }
  // In any order, a partial sum is between the total of the negative summands
  // and that of the positive ones.
  Expr below = 0;
  Expr above = 0;
  for (const Expr& summand : Summands(e)) {
    const std::optional<Expr> least = LowerBound(summand);
    const std::optional<Expr> most = UpperBound(summand);
    if (!least || !most) return false;
    below = below + Max(-*least, 0);
    above = above + Max(*most, 0);
    if (std::max(below.constant(), above.constant()) > limit) return false;
  }
  const auto fits = [&](const Expr& bound) {
    if (bound.is_constant()) return bound.constant() <= limit;
    // Rounding the constant up lets neighbouring elements share one guard.
    const int64_t slack = std::max(bound.constant(), limit / 32);
    return may_assume &&
           guards_.Assume(limit - slack - (bound - bound.constant()));
  };
  return fits(above) && fits(below);
}

void IndexEmitter::TrapUnless(Reg value, int64_t least, int64_t most) {
  builder_.If(AnyLane((value < least) | (value > most)),
              [&] { builder_.Append({Opcode::kTrap}); });
}

Reg IndexEmitter::Arithmetic(Opcode opcode, Reg a, Reg b, bool no_wrap) {
  if (!a) return b;
  if (no_wrap && options_.checked_bits > 0) {
    const int64_t limit = LargestNarrowIndex(options_.checked_bits);
    TrapUnless(kernel::Apply(
                   opcode, {Convert(a, DType::kI64), Convert(b, DType::kI64)}),
               -limit, limit);
  }
  const int lanes = std::max(a.lanes(), b.lanes());
  return builder_.Append({.opcode = opcode,
                          .type = {a.dtype(), lanes},
                          .operands = {Splat(a, lanes).instruction(),
                                       Splat(b, lanes).instruction()},
                          .no_wrap = no_wrap});
}

Reg IndexEmitter::Emit(const Expr& e) {
  const bool fits = FitsNarrow(e, /*may_assume=*/options_.prefers_narrow);
  return EmitSum(e, fits ? dtype() : DType::kI64, /*no_wrap=*/fits);
}

Reg IndexEmitter::Emit(const Expr& e, DType dtype) {
  if (IsNibble(dtype)) return Convert(Emit(e, DType::kU8), dtype);
  return EmitSum(e, dtype,
                 (dtype == DType::kI32 || dtype == DType::kI64) &&
                     FitsNarrow(e, /*may_assume=*/false));
}

std::pair<Reg, Reg> IndexEmitter::EmitPair(const Expr& a, const Expr& b) {
  const Reg first = Emit(a);
  const Reg second = Emit(b);
  if (first.dtype() == second.dtype()) return {first, second};
  const Reg wide = Convert(first, DType::kI64);
  return {wide, Convert(second, DType::kI64)};
}

Reg IndexEmitter::EmitSum(const Expr& e, DType dtype, bool no_wrap) {
  const auto add = [&](Reg a, Reg b) {
    return Arithmetic(Opcode::kAdd, a, b, no_wrap);
  };
  const auto multiply = [&](Reg a, Reg b) {
    return Arithmetic(Opcode::kMul, a, b, no_wrap);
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
  if (atom.is_leaf()) return values_[atom.id];
  if (atom.kind == Atom::Kind::kFloorDiv || atom.kind == Atom::Kind::kMod) {
    return EmitDivision(atom);
  }
  const auto [a, b] = EmitPair(atom.a, atom.b);
  return atom.kind == Atom::Kind::kMin ? Min(a, b) : Max(a, b);
}

Reg IndexEmitter::EmitDivision(const Atom& atom) {
  const bool quotient = atom.kind == Atom::Kind::kFloorDiv;
  // A lane that is masked off may index an empty tensor.
  const auto [a, b] = EmitPair(atom.a, Max(atom.b, 1));
  const DType dtype = a.dtype();
  const uint64_t constant = atom.b.constant();
  if (atom.b.is_constant() && std::has_single_bit(constant)) {
    return quotient ? a >> std::countr_zero(constant) : a & (constant - 1);
  }
  if (IsNonNegative(atom.a)) {
    const Reg x = Convert(a, UnsignedLike(dtype));
    const Reg y = Convert(b, UnsignedLike(dtype));
    return Convert(quotient ? x / y : x % y, dtype);
  }
  const Reg floor = a / b - Convert(a % b < 0, dtype);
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
  const Reg end = Emit(count);
  builder_.For(end.Like(0), end, [&](Reg i) { body(Bind(i, bound)); });
}

}  // namespace kcall
