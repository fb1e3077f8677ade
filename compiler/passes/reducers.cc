#include "compiler/passes/reducers.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/builder.h"
#include "compiler/passes/fold_elementwise.h"
#include "compiler/passes/simplify.h"

namespace kcall {
namespace {

// Applies a reducer in a scratch graph, to see what constant folding makes of
// it.
class Trial {
 public:
  Trial(const Graph& reducer, const Values& real_inits) : reducer_(reducer) {
    for (Value init : real_inits) {
      const std::optional<Scalar> constant = SplatValue(init);
      inits.push_back(constant ? b_.Splat(*constant)
                               : b_.Parameter(init.type()));
    }
  }

  Values Sample(int value) {
    Values values;
    for (Value init : inits) values.push_back(b_.SplatLike(init, value));
    return values;
  }

  Values Combine(Values first, const Values& second) {
    first.insert(first.end(), second.begin(), second.end());
    return FoldScalarRegion(b_, reducer_, first);
  }

  Values inits;

 private:
  const Graph& reducer_;
  Builder b_;
};

}  // namespace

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
  Trial trial(reducer, inits);
  return trial.Combine(trial.inits, trial.inits) == trial.inits;
}

bool TrailingInitsMatter(const Graph& reducer, const Values& inits) {
  Trial trial(reducer, inits);
  Values total = trial.inits;
  for (int value : {2, 3, 1}) total = trial.Combine(total, trial.Sample(value));
  const Values extended = trial.Combine(total, trial.inits);
  return !std::ranges::equal(total, extended, [](Value a, Value b) {
    return a == b || !SplatValue(a) || !SplatValue(b);
  });
}

}  // namespace kcall
