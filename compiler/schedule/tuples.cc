#include "compiler/schedule/tuples.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/fusion/sum_order.h"
#include "compiler/schedule/layout.h"

namespace kcall {
namespace {

bool IsPlain(const Fusion& fusion, int size, const Expr& rows,
             const Expr& length) {
  const Expr column = Expr::Variable(1, length);
  const Expr tuple = Expr::Variable(0, rows) * length + column;
  const Expr element = tuple * size + Expr::Variable(2, size);
  return std::ranges::none_of(fusion.stages, [&](const Stage& stage) {
    const auto divides = [&](const Expr& e) {
      return DividesBy(AtPosition(e, stage.per_line ? tuple : element), column);
    };
    return std::ranges::any_of(stage.reads,
                               [&](const Read& read) {
                                 return read.position &&
                                        divides(*read.position);
                               }) ||
           std::ranges::any_of(stage.indices, divides) ||
           std::ranges::any_of(stage.seams, divides);
  });
}

}  // namespace

bool IsMadeOfTuples(const Fusion& fusion, int size) {
  const Domain& domain = fusion.domain;
  if (size < 1 || size > kLargestTuple) return false;
  if (domain.is_flat()) return IsMultipleOf(domain.elements, size);
  // The totals of a row's chunks have an order of their own.
  const auto suits = [](const Stage& stage) {
    return stage.kind == Stage::Kind::kElement ||
           (stage.kind == Stage::Kind::kReduce &&
            EarlierSteps(*stage.node) == 0);
  };
  return std::ranges::all_of(fusion.stages, suits) &&
         domain.space->has_rows() && domain.space->length == size;
}

std::optional<Expr> PlainTupleRow(const Fusion& fusion, int size, int lanes) {
  const auto widest = std::ranges::find(fusion.stages, false, &Stage::per_line);
  const absl::Span<const Expr> dims = widest->dims;
  for (int axis = 0; axis < dims.size(); ++axis) {
    const Expr elements = Product(dims.subspan(axis));
    if (!IsMultipleOf(elements, size)) break;
    const Expr length = FloorDiv(elements, size);
    if (IsPlain(fusion, size, Product(dims.first(axis)), length)) return length;
  }
  const Expr& elements = fusion.domain.elements;
  if (IsMultipleOf(elements, size * lanes) &&
      IsPlain(fusion, size, FloorDiv(elements, size * lanes), lanes)) {
    return lanes;
  }
  return std::nullopt;
}

int PiecesInRow(const Fusion& fusion, int size, const Expr& length) {
  const Expr rows = FloorDiv(fusion.domain.elements, size * length);
  const Expr column = Expr::Variable(1, length);
  const Expr element = (Expr::Variable(0, rows) * length + column) * size;
  absl::flat_hash_set<Expr> margins;
  for (const Stage& stage : fusion.stages) {
    for (const Expr& seam : stage.seams) {
      const Expr margin = AtPosition(seam, element);
      if (!stage.per_line && DependsOn(margin, column)) margins.insert(margin);
    }
  }
  // Two pieces that meet each have a margin there.
  return static_cast<int>(margins.size()) / 2 + 1;
}

}  // namespace kcall
