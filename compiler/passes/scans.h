// JAX prints a cumulative sum as a window as long as its axis, which would take
// quadratic time.

#ifndef KCALL_COMPILER_PASSES_SCANS_H_
#define KCALL_COMPILER_PASSES_SCANS_H_

#include "compiler/ir/graph.h"

namespace kcall {

// Turns each cumulative reduce_window into a scan, between two reverses if it
// runs backwards. A window sees its inits once more for each element of
// padding, so it stays a window if that could matter, or if its reducer is seen
// not to be associative.
Graph RecognizeScans(const Graph& graph);

}  // namespace kcall

#endif  // KCALL_COMPILER_PASSES_SCANS_H_
