// Removes work that changes nothing, and brings data movement and elementwise
// ops to a normal form in which equal values are shared. Every rule is exact.

#ifndef KCALL_COMPILER_PASSES_SIMPLIFY_H_
#define KCALL_COMPILER_PASSES_SIMPLIFY_H_

#include "compiler/ir/builder.h"

namespace kcall {

Graph Simplify(const Graph& graph);

// Whether `region` holds only scalar parameters, constants, sizes and
// elementwise ops.
bool IsScalarRegion(const Graph& region);

// Applies such a region to each element of `arguments`, which have one shape.
Values FoldScalarRegion(Builder& builder, const Graph& region,
                        const Values& arguments);

}  // namespace kcall

#endif  // KCALL_COMPILER_PASSES_SIMPLIFY_H_
