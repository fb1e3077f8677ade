// JAX counts elements in an i32, and so a mean of 2^31 of them would divide by
// a count that had wrapped around.

#ifndef KCALL_COMPILER_IMPORT_SIZE_OVERFLOW_H_
#define KCALL_COMPILER_IMPORT_SIZE_OVERFLOW_H_

#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ir/verify.h"

namespace kcall {

// Requires that i32 arithmetic on symbols does not overflow, where its result
// is converted to a type that could have held the true value. `graph` is
// finished, so the arithmetic that only made shapes is gone from it.
void RequireConvertedSizesToFit(const Graph& graph,
                                std::vector<Requirement>& requirements);

}  // namespace kcall

#endif  // KCALL_COMPILER_IMPORT_SIZE_OVERFLOW_H_
