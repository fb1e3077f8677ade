// Computes index expressions in a kernel. Whatever is fixed for a run is worked
// out on the host, and arrives as one of the launch's sizes.

#ifndef KCALL_COMPILER_SCHEDULE_EMIT_INDEX_EMITTER_H_
#define KCALL_COMPILER_SCHEDULE_EMIT_INDEX_EMITTER_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "compiler/ir/expr.h"
#include "compiler/kernel/builder.h"

namespace kcall {

using kernel::Reg;
using kernel::Regs;

class IndexEmitter {
 public:
  // `sizes` is the launch's list, which its variants share and add to.
  IndexEmitter(kernel::Builder& builder, DType dtype, std::vector<Expr>& sizes)
      : builder_(builder), dtype_(dtype), sizes_(sizes) {}

  DType dtype() const { return dtype_; }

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

  Reg Emit(const Expr& e) { return Emit(e, dtype_); }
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
  Reg EmitSize(const Expr& size, DType dtype);
  Reg EmitAtom(const Atom& atom);
  Reg EmitDivision(const Atom& atom);

  kernel::Builder& builder_;
  DType dtype_;
  std::vector<Expr>& sizes_;
  Regs values_;  // By variable id; absent for those that a Site binds.
  absl::flat_hash_map<int, Expr> lanes_;
};

}  // namespace kcall

#endif  // KCALL_COMPILER_SCHEDULE_EMIT_INDEX_EMITTER_H_
