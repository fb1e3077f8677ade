// Says which reductions the schedules may do in any order, and brings those to
// the shapes that the schedules take.

#ifndef KCALL_COMPILER_PASSES_REORDER_REDUCTIONS_H_
#define KCALL_COMPILER_PASSES_REORDER_REDUCTIONS_H_

#include "compiler/ir/graph.h"

namespace kcall {

// A reduce with a commutative op becomes reorderable; an init that may not be
// repeated is applied once, afterwards. Such reduces, windows and scans of
// narrow floats accumulate in f32 and round once.
Graph MarkCommutativeReductions(const Graph& graph);

// Makes each reorderable reduce cover adjacent axes, by reducing long runs of
// axes on their own and transposing short ones together.
Graph MakeReducedAxesAdjacent(const Graph& graph);

}  // namespace kcall

#endif  // KCALL_COMPILER_PASSES_REORDER_REDUCTIONS_H_
