#include "compiler/passes/reducers.h"

#include <algorithm>

#include "compiler/ir/builder.h"
#include "compiler/passes/fold_elementwise.h"
#include "compiler/passes/simplify.h"

namespace kcall {

std::optional<Op> CommutativeOp(const Graph& reducer) {
  const Value result = reducer.results[0];
  if (reducer.results.size() != 1 || !IsCommutative(result->op) ||
      IsComplex(result.dtype()) ||
      !std::ranges::is_permutation(result->operands, reducer.parameters)) {
    return std::nullopt;
  }
  return result->op;
}

bool AreRepeatable(const Graph& reducer, const Values& inits) {
  if (!IsScalarRegion(reducer)) return false;
  Builder scratch;
  Values values;
  for (Value init : inits) {
    const std::optional<Scalar> constant = SplatValue(init);
    values.push_back(constant ? scratch.Splat(*constant)
                              : scratch.Parameter(init.type()));
  }
  Values twice = values;
  twice.insert(twice.end(), values.begin(), values.end());
  return FoldScalarRegion(scratch, reducer, twice) == values;
}

}  // namespace kcall
