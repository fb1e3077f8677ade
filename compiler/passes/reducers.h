// What the passes know about the regions of reductions.

#ifndef KCALL_COMPILER_PASSES_REDUCERS_H_
#define KCALL_COMPILER_PASSES_REDUCERS_H_

#include <optional>

#include "compiler/ir/graph.h"

namespace kcall {

// The op, if `reducer` is a single commutative and associative op on its two
// parameters.
std::optional<Op> CommutativeOp(const Graph& reducer);

// Whether a scatter's combiner just gives the update.
bool Overwrites(const Graph& combiner);

// The combiner that just gives the updates, for a scatter into `operands`.
Region OverwritingCombiner(const Values& operands);

// Whether combining `inits` with themselves is known to give them back.
bool AreRepeatable(const Graph& reducer, const Values& inits);

}  // namespace kcall

#endif  // KCALL_COMPILER_PASSES_REDUCERS_H_
