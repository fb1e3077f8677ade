#include "compiler/schedule/guards.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "compiler/schedule/layout.h"
#include "compiler/schedule/product_layout.h"

namespace kcall {
namespace {

struct GuardAdder {
  // If rows are a multiple of the lanes, no vector spans two of them, and one
  // division finds the row of all its lanes. That is only faster, so the config
  // is legal even if it cannot be assumed.
  bool operator()(const GpuLoopConfig& config) const {
    const Expr length = PlainRowLength(fusion);
    if (length != fusion.domain.elements)
      guards.AssumeMultiple(length, config.lanes);
    return true;
  }

  bool operator()(const GpuTransposeConfig& config) const {
    const Transposition found = *FindTransposition(fusion, config.transposed);
    return guards.AssumeMultiple(found.dims[found.axis], config.copy.lanes) &&
           guards.AssumeMultiple(found.dims.back(), config.compute.lanes);
  }

  bool operator()(const GpuLinesConfig& config) const {
    const Space& space = fusion.domain.lines();
    if (!space.has_rows())
      return guards.AssumeMultiple(space.inner, config.lanes);
    // Rows are right without this too, but get narrow, masked accesses.
    if (!config.realign) guards.AssumeMultiple(space.length, config.lanes);
    return AssumeAtMost(space.length, config.max_length);
  }

  bool operator()(const CpuRowsConfig& config) const {
    return config.max_length == 0 ||
           AssumeAtMost(RowsOf(fusion).length, config.max_length);
  }

  bool operator()(const StripsConfig& config) const {
    return !is_gpu ||
           guards.AssumeMultiple(fusion.domain.lines().inner, config.lanes);
  }

  bool operator()(const SortedRowsConfig& config) const {
    return AssumeAtMost(fusion.domain.space->length, config.max_length);
  }

  bool operator()(const CpuProductConfig& config) const {
    return AssumeRows(config.tile);
  }

  bool operator()(const CpuStreamsConfig& config) const {
    return AssumeRows(config.tile);
  }

  // Without the multiples, the accesses are narrow and masked, but right.
  bool operator()(const GpuProductConfig& config) const {
    const ProductLayout layout(fusion, config.swap);
    guards.AssumeMultiple(layout.result_columns().segment(),
                          config.result_lanes);
    return std::ranges::all_of(std::array{kRows, kColumns}, [&](int role) {
      const GpuProductConfig::Side& side = config.sides[role];
      guards.AssumeMultiple(layout.contiguous(role).segment(), side.lanes);
      return AssumeAtMost(layout.size(role), side.max);
    });
  }

  bool operator()(const CpuTuplesConfig&) const { return true; }
  bool operator()(const CpuTransposeConfig&) const { return true; }
  bool operator()(const UpdateConfig&) const { return true; }
  bool operator()(const RunsConfig&) const { return true; }
  bool operator()(const TallyConfig&) const { return true; }
  bool operator()(const MergeConfig&) const { return true; }
  bool operator()(const WhileConfig&) const { return true; }

  bool AssumeRows(const CpuTile& tile) const {
    return AssumeAtMost(ProductLayout(fusion, tile.swap).size(kRows),
                        tile.max_rows);
  }

  bool AssumeAtMost(const Expr& length, int64_t bound) const {
    return bound == 0 || guards.Assume(bound - length);
  }

  const Fusion& fusion;
  bool is_gpu;
  Guards& guards;
};

}  // namespace

bool Guards::Assume(const Expr& margin) {
  if (IsNonNegative(margin)) return true;
  if (is_fallback_ || IsNonNegative(-1 - margin)) return false;
  const auto implies_it = [&](const Expr& known) {
    return IsNonNegative(margin - known);
  };
  if (std::ranges::none_of(margins_, implies_it)) margins_.push_back(margin);
  return true;
}

bool Guards::AssumeMultiple(const Expr& size, int64_t divisor) {
  if (IsMultipleOf(Specialize(size), divisor)) return true;
  if (size.constant() != 0 || size.terms().size() != 1) return false;
  const Term& term = size.terms()[0];
  const AtomPtr& atom = term.factors.back();
  if (atom->kind != Atom::Kind::kSymbol) return false;
  const Expr symbol = Expr::FromAtom(atom);
  const int64_t missing = divisor / std::gcd(term.coefficient, divisor);
  if (!Assume(-Mod(symbol, missing))) return false;
  multiples_[atom->id] = FloorDiv(symbol, missing) * missing;
  return true;
}

Expr Guards::Specialize(const Expr& e) const {
  if (multiples_.empty()) return e;
  return Substitute(e, [&](const Atom& atom) -> std::optional<Expr> {
    const auto it = multiples_.find(atom.id);
    if (atom.has_variables || it == multiples_.end()) return std::nullopt;
    return it->second;
  });
}

bool AddGuards(const Fusion& fusion, const Config& config, const Target& target,
               Guards& guards) {
  return std::visit(GuardAdder{fusion, target.is_gpu(), guards},
                    config.schedule);
}

}  // namespace kcall
