// What a sweep adds a line's elements to. Each kind of total follows one of the
// orders in fusion/sum_order.h, whatever lanes and team the schedule chose.

#ifndef KCALL_COMPILER_EMIT_PARTS_TOTALS_H_
#define KCALL_COMPILER_EMIT_PARTS_TOTALS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/emit/parts/team.h"

namespace kcall {

class Total {
 public:
  virtual ~Total() = default;

  // Comes before a loop of at most `iterations`, with `unroll` steps in each.
  // Gives the blocks that the loop must be cut into: how many iterations make a
  // block, how many of those make a block of the next level, and so on. All the
  // totals of a sweep share one loop, which is cut by the longest of their
  // lists, so each shorter list must be a prefix of that one.
  virtual std::vector<int64_t> BeginLoop(const Expr& iterations,
                                         int unroll) = 0;
  // On a GPU, a step's Add may be inside branches, of which at most one runs.
  // This must then come before every step, outside them.
  virtual void BeginStep() {}
  // One step along the line. Lanes that `mask` turns off add nothing.
  virtual void Add(const Regs& values, Reg mask) = 0;
  // Comes after each block that is whole.
  virtual void EndBlock(int level) = 0;
  // The whole team's result, in each of its members.
  virtual Regs Finish() = 0;
};

// For a reduce or a partial reduce. The `lanes` of a step lie along a row, or
// across columns.
std::unique_ptr<Total> MakeTotal(KernelEmitter& emitter, const Node& node,
                                 const Regs& inits, int lanes,
                                 const Team& team);

}  // namespace kcall

#endif  // KCALL_COMPILER_EMIT_PARTS_TOTALS_H_
