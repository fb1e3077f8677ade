#include "compiler/emit/parts/sweep.h"

#include <algorithm>
#include <utility>

namespace kcall {
namespace {

void Define(Site& site, const Stage& stage, const Regs& results) {
  for (int i = 0; i < results.size(); ++i) {
    site.Define(stage.node->result(i), results[i]);
  }
}

// A loop over steps, as nested loops over blocks of them.
class BlockedLoop {
 public:
  BlockedLoop(KernelEmitter& emitter, std::vector<Total*> totals,
              const Expr& bound, int unroll)
      : emitter_(emitter), totals_(std::move(totals)), bound_(bound) {
    for (Total* total : totals_) {
      std::vector<int64_t> blocks = total->BeginLoop(bound, unroll);
      if (blocks.size() > blocks_.size()) blocks_ = std::move(blocks);
    }
  }

  void Run(const Expr& count, int full_unroll,
           absl::FunctionRef<void(const Expr&)> step) const {
    if (!blocks_.empty()) {
      Nest(static_cast<int>(blocks_.size()), 0, count, bound_, step);
    } else if (!totals_.empty() && count.is_constant() &&
               count.constant() <= full_unroll) {
      for (int i = 0; i < count.constant(); ++i) step(i);
    } else {
      emitter_.indices().For(count, bound_, step);
    }
  }

 private:
  // The `count` iterations from `first`, in the lowest `levels` of blocks.
  void Nest(int levels, const Expr& first, const Expr& count, const Expr& bound,
            absl::FunctionRef<void(const Expr&)> step) const {
    IndexEmitter& indices = emitter_.indices();
    int64_t span = 1;
    for (int level = 0; level < levels; ++level) span *= blocks_[level];
    const bool all_whole = IsMultipleOf(count, span);
    indices.For(CeilDiv(count, span), CeilDiv(bound, span), [&](const Expr& i) {
      const Expr start = first + i * span;
      if (levels == 0) return step(indices.Bind(indices.Emit(start), bound_));
      const Expr left = count - i * span;
      Nest(levels - 1, start, all_whole ? span : Min(left, span), span, step);
      emitter_.builder().If(all_whole ? Reg() : indices.Holds(left - span),
                            [&] {
                              for (Total* total : totals_)
                                total->EndBlock(levels - 1);
                            });
    });
  }

  KernelEmitter& emitter_;
  const std::vector<Total*> totals_;
  const Expr bound_;
  std::vector<int64_t> blocks_;
};

}  // namespace

Coordinates::Coordinates(IndexEmitter& indices, const Space& space)
    : space(space),
      outer(indices.NewVariable(space.outer)),
      along(indices.NewVariable(space.length)),
      inner(indices.NewVariable(space.inner)) {}

Regs Inits(Site& site, const Stage& stage) {
  const Node& node = *stage.node;
  Regs inits;
  for (size_t i = node.types.size(); i < node.operands.size(); ++i) {
    inits.push_back(site.Evaluate(node.operands[i], {}));
  }
  return inits;
}

Regs Inputs(Site& site, const Stage& stage, const Expr& element) {
  const Index index = Delinearize(element, stage.dims);
  Regs inputs;
  for (int i = 0; i < stage.node->types.size(); ++i) {
    inputs.push_back(
        Splat(site.Evaluate(stage.node->operands[i], index), site.lanes()));
  }
  return inputs;
}

void ComputeStage(Site& site, const Stage& stage, const Expr& position) {
  Define(site, stage,
         site.Compute(*stage.node, Delinearize(position, stage.dims)));
}

void StoreStage(const Site& site, const Stage& stage, const Expr& position) {
  for (Value result : stage.node->results()) {
    if (site.emitter().Buffer(result) == nullptr) continue;
    site.Store(result, position, site.Find(result));
  }
}

void ComputeAndStore(Site& site, const Expr& position) {
  const std::vector<Stage>& stages = site.emitter().fusion().stages;
  for (const Stage& stage : stages) ComputeStage(site, stage, position);
  for (const Stage& stage : stages) StoreStage(site, stage, position);
}

void StoreLineResults(const Site& line, const Expr& position) {
  for (const Stage& stage : line.emitter().fusion().stages) {
    if (stage.has_line_results()) StoreStage(line, stage, position);
  }
}

Sweep::Sweep(const SweepStages& stages, const Coordinates& at, Site& line,
             int lanes, const Team& team, bool owns_partials)
    : stages_(stages),
      at_(at),
      line_(line),
      lanes_(lanes),
      team_(team),
      reductions_(owns_partials ? stages.partials : stages.reductions) {
  for (const Stage* stage : stages.per_line)
    ComputeStage(line, *stage, at.line());
  for (const Stage* stage : reductions_) {
    totals_.push_back(MakeTotal(line.emitter(), *stage->node,
                                Inits(line, *stage), lanes, team));
  }
  for (const Stage* stage : stages.elements) {
    if (stage->kind != Stage::Kind::kScan) continue;
    carries_.try_emplace(stage, line.emitter(), *stage->node,
                         Inits(line, *stage), line.lanes());
  }
}

void Sweep::Loop(absl::Span<Sweep> sweeps, const Expr& count, const Expr& bound,
                 Unroll unroll, absl::FunctionRef<void(const Expr&)> step) {
  if (sweeps[0].stages_.is_empty()) return;
  std::vector<Total*> totals;
  for (const Sweep& sweep : sweeps) {
    for (const auto& total : sweep.totals_) totals.push_back(total.get());
  }
  BlockedLoop(sweeps[0].line_.emitter(), std::move(totals), bound, unroll.sites)
      .Run(count, unroll.full, step);
}

void Sweep::ComputeScan(Site& site, const Stage& stage) const {
  const Accumulator& carry = carries_.at(&stage);
  const Reducer& reducer = carry.reducer();
  const Regs inputs = Inputs(site, stage, at_.element());
  if (!lanes_along_line()) {
    carry.Add(inputs);
    return Define(site, stage, carry.Get());
  }
  // Lanes that are off come last, so what they hold reaches no other.
  const Regs local = reducer.ScanLanes(inputs);
  const Regs before = team_.Scan(
      carry, Map(local, [&](Reg r) { return Lanes(r, lanes_ - 1); }));
  Define(site, stage, reducer.Combine(before, local));
}

void Sweep::ComputeElements(Site& site) const {
  for (const Stage* stage : stages_.elements) {
    if (stage->kind == Stage::Kind::kScan) {
      ComputeScan(site, *stage);
    } else {
      ComputeStage(site, *stage, at_.element());
    }
  }
}

void Sweep::Compute(Site& site) const {
  ComputeElements(site);
  for (int i = 0; i < totals_.size(); ++i) {
    totals_[i]->Add(Inputs(site, *reductions_[i], at_.element()),
                    site.mask().combined());
  }
}

void Sweep::BeginStep() const {
  for (const auto& total : totals_) total->BeginStep();
}

void Sweep::Compute(Site& site, Reg is_whole, const Expr& tail) const {
  ComputeElements(site);
  if (totals_.empty()) return;
  std::vector<Regs> inputs;
  for (const Stage* stage : reductions_) {
    inputs.push_back(Inputs(site, *stage, at_.element()));
  }
  const auto add = [&](Reg mask) {
    for (int i = 0; i < totals_.size(); ++i) totals_[i]->Add(inputs[i], mask);
  };
  IndexEmitter& indices = site.emitter().indices();
  site.emitter().builder().If(
      is_whole, [&] { add({}); },
      [&] {
        const Reg lane = indices.Emit(indices.Lane(lanes_), DType::kI32);
        add(Both(site.mask().uniform, lane < indices.Emit(tail, DType::kI32)));
      });
}

void Sweep::Store(const Site& site) const {
  for (const Stage* stage : stages_.elements) {
    if (stage->sweep == stages_.number) StoreStage(site, *stage, at_.element());
  }
}

void Sweep::Finish() const {
  for (int i = 0; i < totals_.size(); ++i) {
    Define(line_, *reductions_[i], totals_[i]->Finish());
  }
}

}  // namespace kcall
