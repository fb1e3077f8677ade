#include "compiler/passes/reorder_reductions.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/ir/axes.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/fold_elementwise.h"
#include "compiler/passes/fold_movement.h"
#include "compiler/passes/reducers.h"
#include "compiler/tuning.h"

namespace kcall {
namespace {

// Whether any number of `init`s, anywhere among the elements, act as one.
bool MayRepeat(Op op, Value init) {
  if (op != Op::kAdd && op != Op::kMultiply && op != Op::kXor) return true;
  const std::optional<Scalar> constant = SplatValue(init);
  return constant && constant->ToDouble() == (op == Op::kMultiply ? 1 : 0);
}

std::optional<Values> MarkCommutative(Builder& b, const Node& node,
                                      const Values& operands) {
  if (!Has(node.op, OpTrait::kReduction)) return std::nullopt;
  const std::optional<Op> op = CommutativeOp(*node.regions[0]);
  if (!op) return std::nullopt;
  const DType dtype = node.type().dtype;
  const DType wide = IsNarrowFloat(dtype) ? DType::kF32 : dtype;
  const Shape& dims = node.type().dims;
  const Value init = b.Convert(operands[1], wide);
  const bool init_last = node.op == Op::kReduce && !MayRepeat(*op, operands[1]);

  Node reduction{node.op,
                 {b.Convert(operands[0], wide),
                  init_last ? b.Splat(*IdentityOf(*op, wide)) : init},
                 {{wide, dims}},
                 node.attributes,
                 {BinaryRegion(*op, wide)}};
  if (auto* attrs = std::get_if<ReduceAttrs>(&reduction.attributes)) {
    attrs->reorderable = true;
  }
  Value result = b.Add(std::move(reduction)).result();
  if (init_last) result = b.Elementwise(*op, {b.Broadcast(init, dims), result});
  return Values{b.Convert(result, dtype)};
}

std::vector<Axes> AdjacentRuns(const Axes& axes) {
  std::vector<Axes> runs;
  for (int axis : axes) {
    if (runs.empty() || runs.back().back() + 1 != axis) runs.emplace_back();
    runs.back().push_back(axis);
  }
  return runs;
}

// The run to reduce first, if one is long or may be. The longest leaves the
// least to store, and of those that leave little the innermost is the fastest.
std::optional<Axes> LongRun(const std::vector<Axes>& runs, const Shape& dims) {
  const int64_t ample = FusionTuning().ample_axis_run;
  std::optional<Axes> longest;
  int64_t most = FusionTuning().long_axis_run;
  for (const Axes& run : runs) {
    const Expr size = Product(DimsAt(dims, run));
    const int64_t length =
        size.is_constant() ? std::min(size.constant(), ample) : ample;
    if (length < most) continue;
    longest = run;
    most = length;
  }
  return longest;
}

std::optional<Values> MakeAdjacent(Builder& b, const Node& node,
                                   const Values& operands) {
  if (node.op != Op::kReduce || !node.get<ReduceAttrs>().reorderable) {
    return std::nullopt;
  }
  Values values(operands.begin(), operands.begin() + node.types.size());
  const Values inits(operands.begin() + node.types.size(), operands.end());
  ReduceAttrs attrs = node.get<ReduceAttrs>();
  Axes& axes = attrs.axes;
  for (auto runs = AdjacentRuns(axes); runs.size() > 1;
       runs = AdjacentRuns(axes)) {
    const std::optional<Axes> run = LongRun(runs, values[0].dims());
    if (!run) {
      axes = TransposeTogether(b, values, axes);
      break;
    }
    const Axes others = OtherAxes(*run, values[0].rank());
    values = b.Reduce(
        values, inits, node.regions[0],
        {.axes = *run, .reorderable = true, .continues = attrs.continues});
    axes = PositionsIn(others, axes);
    attrs.continues = true;
  }
  return b.Reduce(values, inits, node.regions[0], attrs);
}

}  // namespace

Axes TransposeTogether(Builder& b, Values& values, const Axes& axes) {
  Axes order = OtherAxes(axes, values[0].rank());
  order.insert(std::ranges::upper_bound(order, axes.back()), axes.begin(),
               axes.end());
  for (Value& value : values) value = b.Transpose(value, order);
  return PositionsIn(order, axes);
}

Graph MarkCommutativeReductions(const Graph& graph) {
  return Rewrite(graph, MarkCommutative);
}

Graph MakeReducedAxesAdjacent(const Graph& graph) {
  return Rewrite(graph, MakeAdjacent);
}

}  // namespace kcall
