// A stage is a node that is computed once for each of its elements. Every other
// node is inlined: computed again wherever, and at whatever index, a stage
// needs it. Only cheap nodes are inlined twice, so no graph is exponential.

#ifndef KCALL_COMPILER_FUSION_STAGES_H_
#define KCALL_COMPILER_FUSION_STAGES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace kcall {

// A stage's use of a parameter, a constant or another stage.
struct Read {
  Value source;
  // In `source`, in terms of Stage::position. Absent if it depends on data or
  // on a loop inside the stage.
  std::optional<Expr> position;
  // Whether a pad or a concatenate keeps some positions from being read.
  bool conditional = false;
  // Whether each of the stage's elements reads its own counterpart.
  bool aligned = false;

  bool operator==(const Read&) const = default;
};

struct Stage {
  enum class Kind : uint8_t {
    kElement,
    kScan,
    kReduce,
    kPartialReduce,
    kUpdate,  // Changes some elements of a copy of its operand.
    kHost,    // A step of the plan that is not a kernel.
  };

  const Node* node = nullptr;
  Kind kind = Kind::kElement;
  // What it iterates over: for a reduction, its input; for an update, the new
  // elements.
  Shape dims;
  Expr position;  // A variable over `dims`, in row-major order.
  std::vector<Read> reads;
  // In terms of `position`: the margins of its pads and concatenates, and the
  // indices of the other ops that need them axis by axis, such as a gather.
  std::vector<Expr> seams;
  std::vector<Expr> indices;

  // Of the stage with what is inlined in it: about how many instructions an
  // element takes, and bounds on the indices that it computes.
  int cost = 0;
  std::vector<Expr> extents;

  // Set by fusion. An element stage of a kernel with reductions may have an
  // element for each line, and not one for each element of each line.
  bool per_line = false;
  // How many passes over the line must end before the stage can begin.
  int phase = 0;

  bool has_line_results() const { return per_line || kind == Kind::kReduce; }
};

// An expression in a stage's position, where that is `position`.
Expr AtPosition(const Expr& e, const Expr& position);

// In the graph's order.
std::vector<Stage> FindStages(const Graph& graph);

// The operands that an update or a host step needs in buffers of their own.
absl::Span<const Value> BufferOperands(const Stage& stage);

}  // namespace kcall

#endif  // KCALL_COMPILER_FUSION_STAGES_H_
