// Computes index expressions in a kernel. Whatever is fixed for a run is worked
// out on the host, and arrives as one of the launch's sizes.
//
// An expression is computed in 32 bits only if the ranges of its variables show
// that every term and every partial sum fits. Otherwise it is computed in 64.

#ifndef KCALL_COMPILER_EMIT_PARTS_INDEX_EMITTER_H_
#define KCALL_COMPILER_EMIT_PARTS_INDEX_EMITTER_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "compiler/ir/expr.h"
#include "compiler/kernel/builder.h"
#include "compiler/schedule/guards.h"

namespace kcall {

using kernel::Reg;
using kernel::Regs;

struct IndexOptions {
  // Whether to use 32 bits where they are enough.
  bool prefers_narrow = false;
  // See EmitOptions::checked_index_bits.
  int checked_bits = 0;
};

// The largest value of a 32-bit index, or of one with `checked_bits`.
int64_t LargestNarrowIndex(int checked_bits);

class IndexEmitter {
 public:
  // Adds to `guards` where 32 bits are enough only for some sizes. `sizes` is
  // the launch's list of arguments, which its variants share and add to.
  IndexEmitter(kernel::Builder& builder, IndexOptions options, Guards& guards,
               std::vector<Expr>& sizes)
      : builder_(builder), options_(options), guards_(guards), sizes_(sizes) {}

  // A type that holds the position of any of the kernel's elements.
  DType dtype() const {
    return options_.prefers_narrow ? DType::kI32 : DType::kI64;
  }

  // A variable with no value yet: a Site gives it one.
  Expr NewVariable(const Expr& extent);
  // A variable that stands for `value`, which is in [0, extent).
  Expr Bind(Reg value, const Expr& extent);
  // A variable that stands for `value`, or for the last value in [0, extent) if
  // it is past that. Idle threads can then repeat another's loads.
  Expr Clamp(const Expr& value, const Expr& extent);
  // The variable that counts a vector's lanes.
  Expr Lane(int lanes);
  bool VariesByLane(const Expr& e) const;
  // How much `e` grows from each lane to the next, or 0 if that is no constant.
  int64_t LaneStride(const Expr& e, int lanes);

  // The exact value, as an i32 or an i64.
  Reg Emit(const Expr& e);
  // The value, wrapped to `dtype`.
  Reg Emit(const Expr& e, DType dtype);

  // Whether `margin` is not negative: absent if it never is, and a scalar if
  // all of the `lanes` agree.
  Reg Holds(const Expr& margin, int lanes = 1);

  // Runs `body` for each value in [0, count), which is at most `bound`.
  void For(const Expr& count, const Expr& bound,
           absl::FunctionRef<void(const Expr&)> body);
  void For(const Expr& count, absl::FunctionRef<void(const Expr&)> body) {
    For(count, count, body);
  }

 private:
  // Whether `e` can be computed in 32 bits with no overflow.
  bool FitsNarrow(const Expr& e, bool may_assume) const;
  Reg EmitSum(const Expr& e, DType dtype, bool no_wrap);
  Reg Arithmetic(kernel::Opcode opcode, Reg a, Reg b, bool no_wrap);
  // Both exactly, and in one type.
  std::pair<Reg, Reg> EmitPair(const Expr& a, const Expr& b);
  void TrapUnless(Reg value, int64_t least, int64_t most);
  Reg EmitSize(const Expr& size, DType dtype);
  Reg EmitAtom(const Atom& atom);
  Reg EmitDivision(const Atom& atom);

  kernel::Builder& builder_;
  const IndexOptions options_;
  Guards& guards_;
  std::vector<Expr>& sizes_;
  Regs values_;  // By variable id; absent for those that a Site binds.
  absl::flat_hash_map<int, Expr> lanes_;
};

}  // namespace kcall

#endif  // KCALL_COMPILER_EMIT_PARTS_INDEX_EMITTER_H_
