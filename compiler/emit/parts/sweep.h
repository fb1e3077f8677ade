// What one sweep along a line computes, on any target. A schedule only says
// which sites there are, and in which loops.

#ifndef KCALL_COMPILER_EMIT_PARTS_SWEEP_H_
#define KCALL_COMPILER_EMIT_PARTS_SWEEP_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/emit/parts/reducer.h"
#include "compiler/emit/parts/site.h"
#include "compiler/emit/parts/team.h"
#include "compiler/emit/parts/totals.h"
#include "compiler/schedule/sweeps.h"

namespace kcall {

// The logical variables of a space.
struct Coordinates {
  Coordinates(IndexEmitter& indices, const Space& space);

  Expr line() const { return outer * space.inner + inner; }
  Expr element() const {
    return (outer * space.length + along) * space.inner + inner;
  }

  Space space;
  Expr outer;
  Expr along;
  Expr inner;
};

// The scalar inits of a reduction or scan, and its inputs at `element`.
Regs Inits(Site& site, const Stage& stage);
Regs Inputs(Site& site, const Stage& stage, const Expr& element);

// Defines the results of an element stage, at `position` in row-major order.
void ComputeStage(Site& site, const Stage& stage, const Expr& position);
// Stores those of the stage's results that the kernel gives out.
void StoreStage(const Site& site, const Stage& stage, const Expr& position);

// Computes all the stages of a flat fusion, and then stores its outputs.
void ComputeAndStore(Site& site, const Expr& position);
// Stores the outputs that have one element for each line.
void StoreLineResults(const Site& line, const Expr& position);

class Sweep {
 public:
  struct Unroll {
    int sites = 1;  // In each iteration, in their order along the line.
    int full = 0;   // A loop with at most this many iterations is written out.
  };

  // Begins a sweep. `line` is the site that holds the values of a whole line.
  // If it has one lane, the sweep takes `lanes` neighbouring elements of that
  // line at a time; otherwise each lane is a column of its own.
  //
  // With `owns_partials`, the sweep runs along a chunk, and totals the partial
  // reduces. Without, it totals the reduces, and leaves any column partials to
  // the schedule.
  Sweep(const SweepStages& stages, const Coordinates& at, Site& line, int lanes,
        const Team& team, bool owns_partials);

  // Calls `step` in a loop of `count` iterations, which is at most `bound`. The
  // loop is cut into the blocks that the order of its sums needs.
  void Loop(const Expr& count, const Expr& bound, Unroll unroll,
            absl::FunctionRef<void(const Expr&)> step) {
    Loop({this, 1}, count, bound, unroll, step);
  }
  // One loop for sweeps with the same stages.
  static void Loop(absl::Span<Sweep> sweeps, const Expr& count,
                   const Expr& bound, Unroll unroll,
                   absl::FunctionRef<void(const Expr&)> step);

  void Compute(Site& site) const;
  // For a GPU. If this comes before every step, then a Compute may be skipped
  // for a site with no lane on, unless there is a scan.
  void BeginStep() const;
  // After BeginStep, for a site whose lanes are all on if `is_whole`. Otherwise
  // they are all off or the first `tail` are on. A branch keeps that mask from
  // costing the whole vectors anything.
  void Compute(Site& site, Reg is_whole, const Expr& tail) const;
  // Comes after everything else at the site, since it may overwrite an input.
  void Store(const Site& site) const;

  // Combines the team's totals, and defines them in the line's site.
  void Finish() const;

 private:
  void ComputeElements(Site& site) const;
  void ComputeScan(Site& site, const Stage& stage) const;
  bool lanes_along_line() const { return line_.lanes() == 1; }

  const SweepStages& stages_;
  const Coordinates& at_;
  Site& line_;
  int lanes_;
  const Team& team_;
  std::vector<const Stage*> reductions_;
  std::vector<std::unique_ptr<Total>> totals_;
  absl::flat_hash_map<const Stage*, Accumulator> carries_;
};

}  // namespace kcall

#endif  // KCALL_COMPILER_EMIT_PARTS_SWEEP_H_
