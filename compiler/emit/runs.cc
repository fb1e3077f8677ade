// A sorted_scatter; see fusion/split_scatters.h. A thread takes one vector of
// the inner axis, for one chunk of the updates, and keeps the total of a run of
// equal targets in registers. So each bin is read and written once.

#include <optional>

#include "compiler/emit/parts/reducer.h"
#include "compiler/emit/parts/tasks.h"
#include "compiler/emit/schedules.h"
#include "compiler/fusion/split_scatters.h"
#include "compiler/kernel/elementwise.h"
#include "compiler/passes/fold_elementwise.h"
#include "compiler/passes/reducers.h"

namespace kcall {
namespace {

class Runs {
 public:
  Runs(const Site& site, const Node& node, Expr row, Expr chunk, Expr inner,
       int prefetch)
      : site_(site),
        builder_(site.emitter().builder()),
        indices_(site.emitter().indices()),
        node_(node),
        targets_(node.operands[node.types.size()]),
        updates_(node.operands.begin() + node.types.size() + 1,
                 node.operands.end()),
        count_(targets_.dims()[1]),
        row_(std::move(row)),
        chunk_(std::move(chunk)),
        inner_(std::move(inner)),
        prefetch_(prefetch) {}

  void Emit() {
    const Expr& size = node_.get<ChunkAttrs>().chunk;
    const Reg begin = indices_.Emit(chunk_ * size, indices_.dtype());
    const Reg count = indices_.Emit(count_, indices_.dtype());
    const Reg end = Min(begin + size.constant(), count);
    LeavesEdges(node_) ? WithinChunk(begin, end) : WholeRuns(begin, end, count);
  }

 private:
  void WholeRuns(Reg begin, Reg end, Reg count) {
    builder_.For(begin, end, [&](Reg first) {
      const Reg target = TargetAt(first);
      const Reg previous = TargetAt(Max(first - 1, first.Like(0)));
      const Reg is_first = first == 0;
      builder_.If(is_first | (previous != target), [&] {
        UpdateBin(target, [&](const Regs& bin) {
          const Accumulator total(site_.emitter(), node_, bin, site_.lanes());
          const kernel::Variable next(first);
          builder_.While(
              [&] {
                const Reg i = next.Get();
                const Reg is_same = TargetAt(Min(i, count - 1)) == target;
                return (i < count) & is_same;
              },
              [&] {
                total.Add(UpdatesAt(next.Get()));
                next.Set(next.Get() + 1);
              });
          return total.Get();
        });
      });
    });
  }

  void WithinChunk(Reg begin, Reg end) {
    const Reg first_target = TargetAt(begin);
    const kernel::Variable target(first_target);
    const kernel::Variable is_first_run(builder_.Int(DType::kBool, 1));
    const Accumulator total(site_.emitter(), node_, UpdatesAt(begin),
                            site_.lanes());
    builder_.For(begin + 1, end, [&](Reg i) {
      if (prefetch_ > 0) UpdatesAt(Ahead(i), site_.Prefetching());
      const Reg next = TargetAt(i);
      const Regs updates = UpdatesAt(i);
      builder_.If(
          next == target.Get(), [&] { total.Add(updates); },
          [&] {
            if (prefetch_ > 0) PrefetchBin(TargetAt(Ahead(i)));
            builder_.If(
                is_first_run.Get(),
                [&] { Leave(0, first_target, total.Get()[0]); },
                [&] {
                  UpdateBin(target.Get(), [&](const Regs& bin) {
                    return total.reducer().Combine(bin, total.Get());
                  });
                });
            is_first_run.Set(builder_.Int(DType::kBool, 0));
            target.Set(next);
            total.Set(updates);
          });
    });
    // If the first run is also the last, it must still count only once.
    builder_.If(is_first_run.Get(), [&] {
      const Reg whole = total.Get()[0];
      const std::optional<Op> op = CommutativeOp(*node_.regions[0]);
      Leave(0, first_target,
            op ? builder_.Constant(*IdentityOf(*op, whole.dtype())) : whole);
    });
    Leave(1, target.Get(), total.Get()[0]);
  }

  Reg TargetAt(Reg position) const {
    return Site(site_.emitter(), 1)
        .Evaluate(targets_, {row_, indices_.Bind(position, count_)});
  }

  Reg Ahead(Reg position) const {
    return Min(position + prefetch_,
               indices_.Emit(count_ - 1, position.dtype()));
  }

  void PrefetchBin(Reg target) const {
    const Shape& dims = node_.type().dims;
    const Expr bin = indices_.Clamp(
        indices_.Bind(Convert(target, indices_.dtype()), dims[1] + 1), dims[1]);
    site_.Prefetching().Read(*site_.emitter().Buffer(node_.result()),
                             Linearize({row_, bin, inner_}, dims),
                             site_.mask());
  }

  Regs UpdatesAt(Reg position) const {
    return UpdatesAt(position, site_.Inner(site_.lanes()));
  }

  Regs UpdatesAt(Reg position, Site site) const {
    const Index index = {row_, indices_.Bind(position, count_), inner_};
    Regs updates;
    for (Value update : updates_)
      updates.push_back(site.Evaluate(update, index));
    return updates;
  }

  void UpdateBin(Reg target,
                 absl::FunctionRef<Regs(const Regs&)> combine) const {
    const Shape& dims = node_.type().dims;
    builder_.If(target < indices_.Emit(dims[1], target.dtype()), [&] {
      const Expr bin =
          indices_.Bind(Convert(target, indices_.dtype()), dims[1]);
      const Expr position = Linearize({row_, bin, inner_}, dims);
      Regs values;
      for (int i = 0; i < updates_.size(); ++i) {
        const Reg value = site_.Read(*site_.emitter().Buffer(node_.result(i)),
                                     position, site_.mask());
        values.push_back(kernel::EmitConvert(value, updates_[i].dtype()));
      }
      values = combine(values);
      for (int i = 0; i < values.size(); ++i) {
        site_.Store(node_.result(i), position,
                    kernel::EmitConvert(values[i], node_.types[i].dtype));
      }
    });
  }

  // `edge` is 0 for the chunk's first run, and 1 for its last.
  void Leave(int edge, Reg target, Reg total) const {
    const Expr place = row_ * node_.types[2].dims[1] + chunk_ * 2 + edge;
    site_.Store(node_.result(1), place * node_.type().dims[2] + inner_, total);
    const Expr vector = FloorDiv(site_.Resolve(inner_), site_.lanes());
    builder_.If(indices_.Holds(-vector), [&] {
      Site(site_.emitter(), 1).Store(node_.result(2), place, target);
    });
  }

  const Site& site_;
  kernel::Builder& builder_;
  IndexEmitter& indices_;
  const Node& node_;
  const Value targets_;
  const Values updates_;
  const Expr count_;
  const Expr row_;
  const Expr chunk_;
  const Expr inner_;
  const int prefetch_;
};

}  // namespace

void EmitSchedule(KernelEmitter& emitter, const RunsConfig& config) {
  const Stage& stage = emitter.fusion().stages[0];
  const Node& node = *stage.node;
  const Shape& dims = stage.dims;
  const Shape tasks = {dims[0], CeilDiv(dims[1], node.get<ChunkAttrs>().chunk),
                       CeilDiv(dims[2], config.lanes)};
  const Expr inner = emitter.indices().NewVariable(dims[2]);
  ForEachTask(emitter, tasks, config.block, [&](const Index& task) {
    AtVector(
        Site(emitter, 1), config.lanes, inner, task[2], dims[2],
        [&](Site& site) {
          Runs(site, node, task[0], task[1], inner, config.prefetch).Emit();
        });
  });
}

}  // namespace kcall
