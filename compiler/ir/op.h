// The operations of the graph, and what ops.def says about each.

#ifndef KCALL_COMPILER_IR_OP_H_
#define KCALL_COMPILER_IR_OP_H_

#include <cstdint>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "runtime/artifact/dtype.h"

namespace kcall {

enum class Op : uint8_t {
#define ELEMENTWISE(op, ...) k##op,
#define STRUCTURED(op, ...) k##op,
#include "compiler/ir/ops.def"
};

struct OpInfo {
  enum class Result : uint8_t {
    kSame,
    kPredicate,
    kComponent,  // The real type of a complex operand.
    kPair,       // The complex type of a real operand.
    kGiven,
  };

  Op op;
  absl::string_view name;
  // The rest is for elementwise ops.
  int arity = 0;
  uint8_t accepted_kinds = 0;  // One bit for each DTypeKind.
  Result result = Result::kGiven;
  int cost = 0;

  // Of the last operand: select's first is always bool.
  bool Accepts(DType dtype) const;
  // Not for Result::kGiven.
  DType ResultType(DType operand) const;
};

absl::Span<const OpInfo> AllOps();
const OpInfo& Info(Op op);

// The name without its dialect.
absl::string_view Name(Op op);

inline bool IsElementwise(Op op) { return Info(op).arity > 0; }

enum class Comparison : uint8_t { kEq, kNe, kLt, kLe, kGt, kGe };

absl::string_view Name(Comparison comparison);

}  // namespace kcall

#endif  // KCALL_COMPILER_IR_OP_H_
