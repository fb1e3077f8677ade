// Works out what small integer tensors hold, in terms of the size symbols. This
// is how the arithmetic that jax.export writes for shapes becomes dimensions.
//
// Arithmetic on symbols is taken not to overflow, which is what a shape means.
// The ops themselves stay in the graph for any use as data.

#ifndef KCALL_COMPILER_IMPORT_SIZE_EVALUATOR_H_
#define KCALL_COMPILER_IMPORT_SIZE_EVALUATOR_H_

#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "compiler/ir/graph.h"

namespace kcall {

class SizeEvaluator {
 public:
  // In row-major order, with bools as 0 and 1. An element that only a run can
  // tell is a variable, so that (start + 4) - start is still known to be 4.
  struct Contents {
    std::vector<Expr> elements;
    bool used_symbols = false;
  };

  // Whether `type` holds integers or bools, and few enough of them.
  static bool Covers(const TensorType& type);

  // `value` must be covered.
  const Contents& Evaluate(Value value);

  // Says that `parameter` holds what a value of an outer graph does.
  void Assume(Value parameter, const Contents& contents);

 private:
  Contents Compute(Value value);
  std::optional<Expr> ComputeElement(const Node& node, int position) const;
  std::optional<Expr> RoundedDown(const Node& select, int position) const;
  const Expr& Known(Value value, int position) const;
  Expr Unknown();

  absl::node_hash_map<Value, Contents> contents_;
  int unknowns_ = 0;
};

}  // namespace kcall

#endif  // KCALL_COMPILER_IMPORT_SIZE_EVALUATOR_H_
