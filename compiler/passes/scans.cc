#include "compiler/passes/scans.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/ir/axes.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/compose.h"
#include "compiler/passes/associativity.h"
#include "compiler/passes/reducers.h"
#include "compiler/passes/simplify.h"

namespace kcall {
namespace {

struct Direction {
  int axis;
  bool backwards;
  Expr excess;  // How much longer than the axis the window is.
};

std::optional<Direction> CumulativeDirection(const Node& node) {
  const ReduceWindowAttrs& attrs = node.get<ReduceWindowAttrs>();
  const Shape& dims = node.type().dims;
  if (dims != node.operands[0].dims()) return std::nullopt;
  std::optional<Direction> direction;
  for (int axis = 0; axis < dims.size(); ++axis) {
    const Expr& window = attrs.window[axis];
    const Expr& low = attrs.padding_low[axis];
    if (attrs.strides[axis] != 1 || attrs.base_dilations[axis] != 1 ||
        attrs.window_dilations[axis] != 1) {
      return std::nullopt;
    }
    if (window == 1 && low == 0) continue;
    if (direction || !IsNonNegative(window - dims[axis]) ||
        (low != 0 && low != window - 1)) {
      return std::nullopt;
    }
    direction = {axis, low == 0, window - dims[axis]};
  }
  return direction;
}

// In a backward scan the accumulator holds the later elements, so it must be
// the reducer's second argument.
Region SwapArguments(const Graph& reducer) {
  Builder b;
  Values arguments = ParametersLike(b, reducer.parameters);
  std::ranges::rotate(arguments, arguments.begin() + reducer.results.size());
  Values results = Replay(b, reducer, arguments);
  return std::move(b).FinishRegion(std::move(results));
}

// A window starts from its inits, but a backward scan has them only at the far
// end. If the reducer does not commute, that can show, as in the sign of a
// zero.
Values PrependInits(Builder& b, const Graph& reducer, const Values& inits,
                    const Values& totals) {
  Values arguments;
  for (Value init : inits) {
    arguments.push_back(b.Broadcast(init, totals[0].dims()));
  }
  arguments.insert(arguments.end(), totals.begin(), totals.end());
  return FoldScalarRegion(b, reducer, arguments);
}

// A backward scan ends with the inits, as a window that reaches the padding
// does. But the first window may hold just the axis, and is then a reduce.
Values CorrectFirstWindow(Builder& b, const Node& window,
                          const Values& operands, const Direction& direction,
                          Values totals) {
  if (IsNonNegative(direction.excess - 1)) return totals;
  const auto inits = operands.begin() + totals.size();
  const Values firsts =
      b.Reduce({operands.begin(), inits}, {inits, operands.end()},
               window.regions[0], {{direction.axis}});
  const Shape& dims = window.type().dims;
  const Axes others = OtherAxes({direction.axis}, window.type().rank());
  const Value has_no_padding =
      b.Compare(Comparison::kLe, b.Iota({DType::kI64, dims}, direction.axis),
                b.Broadcast(SizeValue(b, -direction.excess), dims));
  for (int i = 0; i < totals.size(); ++i) {
    totals[i] = b.Elementwise(
        Op::kSelect,
        {has_no_padding, b.Broadcast(firsts[i], dims, others), totals[i]});
  }
  return totals;
}

std::optional<Values> RecognizeScan(Builder& b, const Node& node,
                                    const Values& operands) {
  if (node.op != Op::kReduceWindow) return std::nullopt;
  const size_t count = node.types.size();
  const std::optional<Direction> direction = CumulativeDirection(node);
  const Values inits(operands.begin() + count, operands.end());
  const Graph& reducer = *node.regions[0];
  if (!direction || !AreRepeatable(reducer, inits)) return std::nullopt;
  // StableHLO asks for an associative reducer, but a window can keep the order
  // of any other.
  const bool commutes = CommutativeOp(reducer).has_value();
  if (!commutes && !SeemsAssociative(reducer, operands)) return std::nullopt;
  const Axes reversed = direction->backwards ? Axes{direction->axis} : Axes{};
  Node scan{Op::kScan, operands, node.types, AxisAttrs{direction->axis},
            node.regions};
  if (direction->backwards) scan.regions = {SwapArguments(reducer)};
  for (int i = 0; i < count; ++i) {
    scan.operands[i] = b.Reverse(operands[i], reversed);
  }
  Values results = b.Add(std::move(scan)).results();
  for (Value& result : results) result = b.Reverse(result, reversed);
  if (!direction->backwards || commutes) return results;
  return CorrectFirstWindow(b, node, operands, *direction,
                            PrependInits(b, reducer, inits, results));
}

}  // namespace

Graph RecognizeScans(const Graph& graph) {
  return Rewrite(graph, RecognizeScan);
}

}  // namespace kcall
