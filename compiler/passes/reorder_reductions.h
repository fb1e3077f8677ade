// Marks the reductions that the schedules may do in any order, and brings them
// to the shapes that the schedules accept.

#ifndef KCALL_COMPILER_PASSES_REORDER_REDUCTIONS_H_
#define KCALL_COMPILER_PASSES_REORDER_REDUCTIONS_H_

#include "compiler/ir/builder.h"
#include "compiler/ir/graph.h"

namespace kcall {

// Marks each reduce with a commutative op as reorderable. If applying its init
// several times could change the result, the init is applied once, after the
// reduce. With such an op, a reduce, reduce_window or scan of narrow floats
// accumulates in f32 and rounds once.
Graph MarkCommutativeReductions(const Graph& graph);

// Makes each reorderable reduce cover adjacent axes, by reducing long runs of
// axes on their own and transposing short ones together.
Graph MakeReducedAxesAdjacent(const Graph& graph);

// Transposes `values` so that the sorted `axes` are adjacent, and gives their
// new positions. They join the last of them, so the innermost axis stays.
Axes TransposeTogether(Builder& b, Values& values, const Axes& axes);

}  // namespace kcall

#endif  // KCALL_COMPILER_PASSES_REORDER_REDUCTIONS_H_
