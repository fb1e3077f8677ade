// The special functions that no target's math library has.

#ifndef KCALL_COMPILER_PASSES_EXPAND_SPECIAL_FUNCTIONS_H_
#define KCALL_COMPILER_PASSES_EXPAND_SPECIAL_FUNCTIONS_H_

#include "compiler/ir/graph.h"

namespace kcall {

// erf_inv, digamma, polygamma, zeta and bessel_i1e.
bool IsSpecialFunction(Op op);

// Spells them in simpler ops. All but erf_inv, which random numbers need to be
// fast, are computed in f64.
Graph ExpandSpecialFunctions(const Graph& graph);

}  // namespace kcall

#endif  // KCALL_COMPILER_PASSES_EXPAND_SPECIAL_FUNCTIONS_H_
