#include "compiler/fusion/split.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "compiler/fusion/space.h"
#include "compiler/fusion/split_folds.h"
#include "compiler/fusion/sum_order.h"
#include "compiler/ir/axes.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/reorder_reductions.h"

namespace kcall {
namespace {

class Splitter {
 public:
  Splitter(const Target& target, const Tuning& tuning)
      : target_(target), tuning_(tuning), cpu_(tuning.cpu), gpu_(tuning.gpu) {}

  void FindRowLengths(const Graph& graph) {
    for (const auto& node : graph.nodes) {
      for (const Region& region : node->regions) FindRowLengths(*region);
      if (!IsParallelReduce(*node)) continue;
      const Space space = SpaceOf(*node);
      if (!space.has_rows()) continue;
      row_lengths_.insert(space.length);
      if (!space.outer.is_constant() &&
          Estimate(space.length, tuning_.guess.size) >=
              tuning_.fusion.long_row_before_totals) {
        long_row_counts_.insert(space.outer);
      }
    }
  }

  std::optional<Expr> ChooseChunk(const Node& reduce) const {
    const Space space = SpaceOf(reduce);
    if (space.lines() == 0) return std::nullopt;
    if (IsColumnDot(reduce)) return DotChunk(reduce, space);
    if (EarlierSteps(reduce) > 0) return std::nullopt;
    return space.has_rows() ? RowChunk(space) : ColumnChunk(space);
  }

 private:
  // A dot can be cut only into its runs, one level at a time.
  std::optional<Expr> DotChunk(const Node& reduce, const Space& space) const {
    const int64_t run = ColumnRun(tuning_.threshold_divisor);
    const int most_cuts = target_.is_gpu() ? kDotLevels : 1;
    const int64_t enough = Scaled(
        target_.is_gpu() ? gpu_.enough_dot_results : cpu_.enough_dot_results,
        1);
    // Chunks let a CPU walk a matrix that it reads once in memory order.
    const bool is_read_once = !target_.is_gpu() && !IsContraction(reduce);
    const int64_t guess = tuning_.guess.size;
    if (EarlierSteps(reduce) == most_cuts ||
        Estimate(space.length, guess) <= 2 * run ||
        (Estimate(space.lines(), guess) >= enough && !is_read_once)) {
      return std::nullopt;
    }
    return run;
  }

  // A threshold that is a power of two, as the order of a row's sum requires.
  int64_t Scaled(int64_t size, int64_t least) const {
    return std::bit_floor<uint64_t>(std::max(tuning_.Threshold(size), least));
  }

  std::optional<Expr> RowChunk(const Space& space) const {
    if (long_row_counts_.contains(space.outer * space.length)) {
      return std::nullopt;
    }
    const bool gpu = target_.is_gpu();
    const int64_t longest =
        gpu ? gpu_.longest_row_in_block * target_.max_cluster_blocks
            : cpu_.longest_row;
    const int64_t enough_rows =
        gpu ? target_.multiprocessors : cpu_.enough_lines;
    const bool few_rows = space.outer.is_constant()
                              ? space.outer.constant() < enough_rows
                              : space.length.is_constant();
    if (!few_rows ||
        IsNonNegative(Scaled(longest, kShortestRowBlock) - space.length)) {
      return std::nullopt;
    }
    return gpu ? Scaled(gpu_.row_chunk, kShortestRowBlock)
               : Scaled(cpu_.row_chunk,
                        CpuRowBlock(target_, tuning_.threshold_divisor));
  }

  std::optional<Expr> ColumnChunk(const Space& space) const {
    int64_t least_chunk = cpu_.least_column_chunk;
    int64_t most_chunks = cpu_.most_column_chunks;
    if (target_.is_gpu() && row_lengths_.contains(space.inner)) {
      least_chunk = gpu_.least_fused_column_chunk;
      most_chunks = gpu_.fused_chunks_per_processor * target_.multiprocessors;
    } else if (target_.is_gpu()) {
      // The outer axis is ignored, so that a batch's size changes no sum.
      const int64_t inner = Estimate(space.inner, gpu_.block_columns);
      const int64_t blocks =
          (inner + gpu_.block_columns - 1) / gpu_.block_columns;
      least_chunk = std::max(gpu_.least_column_chunk,
                             gpu_.least_column_block_elements / inner);
      most_chunks =
          gpu_.column_blocks_per_processor * target_.multiprocessors / blocks;
    }
    least_chunk = Scaled(least_chunk, 2);
    if (most_chunks < 2 || IsNonNegative(2 * least_chunk - space.length)) {
      return std::nullopt;
    }
    return least_chunk *
           Max(CeilDiv(space.length, least_chunk * most_chunks), 1);
  }

  const Target& target_;
  const Tuning& tuning_;
  const CpuTuning& cpu_;
  const GpuTuning& gpu_;
  absl::flat_hash_set<Expr> row_lengths_;
  // The symbolic numbers of long rows that the graph reduces.
  absl::flat_hash_set<Expr> long_row_counts_;
};

// A reduction over axes that are not adjacent is two reduces. If the first was
// split, the second can take its partials directly, which saves a launch. That
// changes the order, so it is not for rows, which only a small batch splits.
void ReadPartialsDirectly(Builder& builder, Node& reduce) {
  auto& attrs = std::get<ReduceAttrs>(reduce.attributes);
  const Node& earlier = *reduce.operands[0].node;
  if (!attrs.continues || !IsParallelReduce(earlier) ||
      earlier.operands[0]->op != Op::kPartialReduce || IsColumnDot(earlier) ||
      SpaceOf(earlier).has_rows() ||
      !std::ranges::equal(
          earlier.results(),
          absl::MakeSpan(reduce.operands).first(reduce.types.size()))) {
    return;
  }
  const int chunk_axis = earlier.get<ReduceAttrs>().axes[0];
  Axes axes = {chunk_axis};
  for (int axis : attrs.axes) axes.push_back(axis + (axis >= chunk_axis));
  std::ranges::sort(axes);
  Values partials = earlier.operands[0]->results();
  attrs.axes = TransposeTogether(builder, partials, axes);
  std::ranges::copy(partials, reduce.operands.begin());
}

// A partial reduce, and then a reduce of its results, which may be cut in turn.
Values SplitReduce(Builder& builder, const Splitter& splitter, Node reduce) {
  for (std::optional<Expr> chunk; (chunk = splitter.ChooseChunk(reduce));) {
    auto& attrs = std::get<ReduceAttrs>(reduce.attributes);
    attrs.from_dot = IsColumnDot(reduce);
    Node partial{Op::kPartialReduce, reduce.operands, reduce.types,
                 PartialReduceAttrs{attrs.axes, *chunk, attrs.from_dot},
                 reduce.regions};
    for (TensorType& type : partial.types) {
      type.dims.insert(type.dims.begin() + attrs.axes.front(),
                       CeilDiv(SpaceOf(reduce).length, *chunk));
    }
    std::ranges::copy(builder.Add(std::move(partial)).results(),
                      reduce.operands.begin());
    attrs.axes.resize(1);
  }
  return builder.Add(std::move(reduce)).results();
}

Value SplitConcatenate(Builder& builder, const Values& operands, int axis,
                       int most_operands) {
  if (operands.size() <= most_operands) {
    return builder.Concatenate(operands, axis);
  }
  Values groups;
  for (size_t i = 0; i < operands.size(); i += most_operands) {
    const auto group = absl::MakeConstSpan(operands).subspan(i, most_operands);
    groups.push_back(builder.Concatenate({group.begin(), group.end()}, axis));
  }
  return SplitConcatenate(builder, groups, axis, most_operands);
}

}  // namespace

Graph SplitLargeOps(const Graph& graph, const Target& target,
                    const Tuning& tuning) {
  Splitter splitter(target, tuning);
  splitter.FindRowLengths(graph);
  return Rewrite(graph,
                 [&](Builder& builder, const Node& node,
                     const Values& operands) -> std::optional<Values> {
                   if (node.op == Op::kConcatenate) {
                     return Values{SplitConcatenate(
                         builder, operands, node.get<AxisAttrs>().axis,
                         tuning.fusion.max_concatenate_operands)};
                   }
                   if (!IsParallelReduce(node)) {
                     return SplitFold(builder, node, operands, tuning);
                   }
                   Node reduce{node.op, operands, node.types, node.attributes,
                               node.regions};
                   if (target.is_gpu()) ReadPartialsDirectly(builder, reduce);
                   return SplitReduce(builder, splitter, std::move(reduce));
                 });
}

}  // namespace kcall
