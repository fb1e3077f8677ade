#include "compiler/passes/reducers.h"

#include <algorithm>
#include <utility>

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

bool Overwrites(const Graph& combiner) {
  return combiner.results == Values{combiner.parameters[1]};
}

Region OverwritingCombiner(const Values& operands) {
  Builder b;
  Values updates;
  for (Value operand : operands) b.Parameter({operand.dtype(), {}});
  for (Value operand : operands) {
    updates.push_back(b.Parameter({operand.dtype(), {}}));
  }
  return std::move(b).FinishRegion(std::move(updates));
}

bool AreRepeatable(const Graph& reducer, const Values& inits) {
  if (!IsScalarRegion(reducer)) return false;
  // Constant folding tries them in a scratch graph.
  Builder b;
  Values once;
  for (Value init : inits) {
    const std::optional<Scalar> constant = SplatValue(init);
    once.push_back(constant ? b.Splat(*constant) : b.Parameter(init.type()));
  }
  Values twice = once;
  twice.insert(twice.end(), once.begin(), once.end());
  return FoldScalarRegion(b, reducer, twice) == once;
}

}  // namespace kcall
