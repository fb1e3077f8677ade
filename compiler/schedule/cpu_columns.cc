// Reductions and scans down columns on a CPU. A block is a strip of columns, or
// a chunk of one, whose totals stay in registers.

#include "absl/strings/str_cat.h"
#include "compiler/schedule/cpu_lanes.h"
#include "compiler/schedule/emit/sweep.h"
#include "compiler/schedule/schedules.h"

namespace kcall {

Grid ScheduleCpuColumns(KernelEmitter& emitter) {
  const Fusion& fusion = emitter.fusion();
  IndexEmitter& indices = emitter.indices();
  const Chunking chunking = fusion.domain.space
                                ? Chunking{*fusion.domain.space, 0}
                                : *fusion.domain.chunking;
  const Space& space = chunking.space;
  const bool partial = !fusion.domain.space;
  const Expr chunk = partial ? chunking.chunk : space.length;
  const int lanes = ChooseCpuLanes(emitter, fusion.cost(), space.inner);

  const Shape grid = {space.outer, partial ? chunking.chunks() : 1,
                      CeilDiv(space.inner, lanes)};
  const Index index = Delinearize(emitter.Block(Product(grid)), grid);
  const Expr column = index[2] * lanes + indices.Lane(lanes);
  const Expr first = index[1] * chunk;
  const Coordinates at(indices, space);
  const Team team(emitter);
  const std::vector<SweepPlan> plans = PlanSweeps(fusion, false);

  const auto emit_strip = [&](bool is_whole) {
    Site line(emitter, lanes);
    line.Bind(at.outer, index[0]);
    line.Bind(at.inner, column);
    if (!is_whole)
      line.Restrict(Mod(space.inner - 1, lanes) - indices.Lane(lanes));
    for (const SweepPlan& plan : plans) {
      Sweep sweep(plan, at, line, lanes, team, partial);
      sweep.Loop(Min(chunk, space.length - first), chunk, 1,
                 [&](const Expr& i) {
                   Site site = line.Inner(lanes);
                   site.Bind(at.along, first + i);
                   sweep.Compute(site);
                   sweep.Store(site);
                 });
      sweep.Finish();
    }
    StoreLineResults(line, at.line());
    for (const Stage* stage : plans[0].partials) {
      StoreStage(line, *stage,
                 (at.outer * grid[1] + index[1]) * space.inner + at.inner);
    }
  };
  if (IsNonNegative(lanes - 1 - space.inner)) {
    emit_strip(false);
  } else if (const Reg is_whole =
                 indices.Holds(space.inner - (index[2] + 1) * lanes)) {
    emitter.builder().If(
        is_whole, [&] { emit_strip(true); }, [&] { emit_strip(false); });
  } else {
    emit_strip(true);
  }
  return {Product(grid),
          absl::StrCat("columns: ", space.ToString(), ", strips of ", lanes)};
}

}  // namespace kcall
