#include "compiler/emit/parts/totals.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "compiler/emit/parts/pairwise.h"
#include "compiler/fusion/sum_order.h"
#include "compiler/kernel/math/primitives.h"
#include "compiler/kernel/narrow_floats.h"
#include "compiler/passes/reducers.h"

namespace kcall {
namespace {

// A running total in each lane, and one more for each level of blocks. This is
// for columns, and for any reduction whose order does not matter.
class NestedTotal : public Total {
 public:
  NestedTotal(KernelEmitter& emitter, const Node& node, Regs inits, int lanes,
              const Team& team)
      : emitter_(emitter),
        node_(node),
        inits_(std::move(inits)),
        lanes_(lanes),
        team_(team),
        levels_{Accumulator(emitter, node, inits_, lanes)} {}

  std::vector<int64_t> BeginLoop(const Expr& iterations, int unroll) override {
    const int wanted = !OrderMatters(node_) ? 0
                       : IsColumnDot(node_) ? kDotLevels - EarlierSteps(node_)
                                            : 1;
    const int64_t run = ColumnRun(emitter_.options().threshold_divisor);
    std::vector<int64_t> blocks;
    for (int64_t span = run / unroll;
         blocks.size() < wanted && !IsNonNegative(span - iterations);
         span *= run) {
      blocks.push_back(blocks.empty() ? span : run);
      levels_.emplace_back(emitter_, node_, inits_, lanes_);
    }
    return blocks;
  }

  void Add(const Regs& values, Reg mask) override {
    levels_[0].Add(values, mask);
  }

  void EndBlock(int level) override {
    if (level + 1 >= levels_.size()) return;
    levels_[level + 1].Add(levels_[level].Get());
    levels_[level].Set(inits_);
  }

  Regs Finish() override {
    for (int level = 0; level + 1 < levels_.size(); ++level) EndBlock(level);
    const Reducer& reducer = levels_.back().reducer();
    Regs total = levels_.back().Get();
    if (SpaceOf(node_).has_rows()) total = reducer.ReduceLanes(total);
    return team_.ReduceCluster(reducer, team_.Reduce(reducer, total), inits_);
  }

 private:
  KernelEmitter& emitter_;
  const Node& node_;
  const Regs inits_;
  const int lanes_;
  const Team& team_;
  std::vector<Accumulator> levels_;
};

// The maximum or minimum of a line of floats on a CPU. x86 takes six
// instructions for one that keeps NaNs and orders zeros. This keeps three
// extremes of the elements' bits instead, which take one each.
class ExtremeTotal : public Total {
 public:
  ExtremeTotal(KernelEmitter& emitter, const Node& node, Reg init, int lanes)
      : is_maximum_(CommutativeOp(*node.regions[0]) == Op::kMaximum),
        along_row_(SpaceOf(node).has_rows()),
        init_(init),
        width_(along_row_ ? std::min(lanes, 2 * emitter.target().vector_bytes /
                                                ByteWidth(init.dtype()))
                          : lanes),
        most_signed_(Splat(AsSigned(init), width_)),
        most_(Splat(AsUnsigned(init), width_)),
        least_(Splat(AsUnsigned(init), width_)) {}

  std::vector<int64_t> BeginLoop(const Expr&, int) override { return {}; }

  void Add(const Regs& values, Reg mask) override {
    const Reg all = Select(mask, values[0], init_);
    for (int lane = 0; lane < all.lanes(); lane += width_) {
      const Reg part = Lanes(all, lane, width_);
      most_signed_.Set(Max(most_signed_.Get(), AsSigned(part)));
      most_.Set(Max(most_.Get(), AsUnsigned(part)));
      least_.Set(Min(least_.Get(), AsUnsigned(part)));
    }
  }

  void EndBlock(int) override {}

  // Each extreme is an element. The greatest as a signed number is the largest
  // positive element, if there is one, and the greatest as an unsigned number
  // is the lowest negative element. A NaN is beyond those. If all the elements
  // have one sign, the least is the one nearest to zero.
  Regs Finish() override {
    const Reg positive = Whole(most_signed_, kernel::Opcode::kMax);
    const Reg negative = Whole(most_, kernel::Opcode::kMax);
    const Reg least = Whole(least_, kernel::Opcode::kMin);
    const Reg wanted = is_maximum_ ? positive : negative;
    const Reg opposite = is_maximum_ ? negative : positive;
    const Reg exists =
        is_maximum_ ? AsSigned(wanted) >= 0 : AsSigned(wanted) < 0;
    return {Select(IsNaN(kernel::Widen(opposite)), opposite,
                   Select(exists, wanted, least))};
  }

 private:
  // An extreme of the whole line, as a float.
  Reg Whole(const kernel::Variable& extremes, kernel::Opcode combine) const {
    Reg x = extremes.Get();
    for (int half = along_row_ ? width_ / 2 : 0; half > 0; half /= 2) {
      x = kernel::Apply(combine, {Lanes(x, 0, half), Lanes(x, half, half)});
    }
    return Bitcast(x, init_.dtype());
  }

  static Reg AsSigned(Reg x) { return Bitcast(x, SignedLike(x.dtype())); }
  static Reg AsUnsigned(Reg x) { return Bitcast(x, UnsignedLike(x.dtype())); }

  const bool is_maximum_;
  const bool along_row_;
  const Reg init_;
  const int width_;
  const kernel::Variable most_signed_;
  const kernel::Variable most_;
  const kernel::Variable least_;
};

// A row on a CPU, where element i of a block goes to accumulator i % count. If
// a step has fewer lanes than that, the accumulators form a ring of vectors:
// the step adds to the first, and moves it to the back. The ring may end up
// rotated, but folding it in half still pairs the same accumulators.
class InterleavedTotal : public Total {
 public:
  InterleavedTotal(KernelEmitter& emitter, const Node& node, Reg init,
                   int lanes)
      : emitter_(emitter), reducer_(emitter, node), init_(init), lanes_(lanes) {
    int64_t count = CpuAccumulators(emitter.target(), init.dtype());
    // Those past the end of a short row would hold only the identity.
    if (const Expr length = SpaceOf(node).length; length.is_constant()) {
      count =
          std::min<int64_t>(count, std::bit_ceil<uint64_t>(length.constant()));
    }
    width_ = static_cast<int>(std::min<int64_t>(lanes, count));
    for (int i = 0; i < count; i += width_) {
      ring_.emplace_back(Splat(init, width_));
    }
  }

  std::vector<int64_t> BeginLoop(const Expr& iterations, int) override {
    const int64_t block =
        CpuRowBlock(emitter_.target(), emitter_.options().threshold_divisor) /
        lanes_;
    // A last, partial step may follow the loop.
    if (IsNonNegative(block - 1 - iterations)) return {};
    blocks_.emplace(emitter_, reducer_, init_.dtype(),
                    FloorDiv(iterations, block));
    return {block};
  }

  void Add(const Regs& values, Reg mask) override {
    for (int lane = 0; lane < lanes_; lane += width_) {
      const Reg before = ring_[0].Get();
      const Reg after =
          reducer_.Combine({before}, {Lanes(values[0], lane, width_)})[0];
      for (int i = 1; i < ring_.size(); ++i) ring_[i - 1].Set(ring_[i].Get());
      ring_.back().Set(mask ? Select(Lanes(mask, lane, width_), after, before)
                            : after);
    }
  }

  void EndBlock(int) override {
    blocks_->Push(Fold());
    for (const kernel::Variable& accumulator : ring_) accumulator.Set(init_);
  }

  Regs Finish() override {
    return {blocks_ ? blocks_->Finish(Fold()) : Fold()};
  }

 private:
  Reg Fold() const {
    Regs parts;
    for (const kernel::Variable& part : ring_) parts.push_back(part.Get());
    return reducer_.ReduceLanes({kernel::Concatenate(std::move(parts))})[0];
  }

  KernelEmitter& emitter_;
  const Reducer reducer_;
  const Reg init_;
  const int lanes_;
  int width_;
  std::vector<kernel::Variable> ring_;
  std::optional<PairwiseStack> blocks_;
};

// A row as a pairwise tree: any row on a GPU, and on a CPU the totals of a
// row's chunks.
class TreeTotal : public Total {
 public:
  TreeTotal(KernelEmitter& emitter, const Node& node, Reg init,
            const Team& team)
      : emitter_(emitter), reducer_(emitter, node), init_(init), team_(team) {}

  std::vector<int64_t> BeginLoop(const Expr& iterations, int) override {
    rounds_.emplace(emitter_, reducer_, init_.dtype(),
                    has_team() ? iterations : iterations + 1);
    return has_team() ? std::vector<int64_t>{1} : std::vector<int64_t>{};
  }

  void BeginStep() override {
    steps_.emplace_back(init_);
    is_told_of_steps_ = true;
  }

  void Add(const Regs& values, Reg mask) override {
    const Reg total =
        mask && mask.lanes() > 1
            ? PairwiseLanes(reducer_, Select(mask, values[0], init_))
            : Select(mask, PairwiseLanes(reducer_, values[0]), init_);
    if (!has_team()) return rounds_->Push(total);
    if (!is_told_of_steps_) steps_.emplace_back(init_);
    steps_.back().Set(total);
  }

  void EndBlock(int) override {
    if (steps_.empty()) return;
    rounds_->Push(team_.InLoop().ReduceSteps(reducer_, TakeSteps(), init_));
  }

  Regs Finish() override {
    // The init takes part, since it decides the sign of a sum of zeros.
    const Regs total =
        rounds_
            ? Regs{rounds_->Finish(init_)}
            : reducer_.Combine(
                  {init_}, {team_.ReduceSteps(reducer_, TakeSteps(), init_)});
    return team_.ReduceCluster(reducer_, total, {init_});
  }

 private:
  // A team combines all the steps of one iteration at once, which saves
  // shuffles.
  bool has_team() const { return emitter_.target().is_gpu(); }

  Regs TakeSteps() {
    Regs totals;
    for (const kernel::Variable& step : steps_) totals.push_back(step.Get());
    steps_.clear();
    return totals;
  }

  KernelEmitter& emitter_;
  const Reducer reducer_;
  const Reg init_;
  const Team& team_;
  // This thread's totals, not yet combined.
  std::vector<kernel::Variable> steps_;
  bool is_told_of_steps_ = false;
  std::optional<PairwiseStack> rounds_;
};

bool KeepsExtremes(const Target& target, const Node& node) {
  const std::optional<Op> op = CommutativeOp(*node.regions[0]);
  if (target.is_gpu() || target.has_float_maximum ||
      (op != Op::kMaximum && op != Op::kMinimum)) {
    return false;
  }
  // Only AVX-512 has the extremes of 64-bit integers.
  const DType dtype = node.type().dtype;
  return IsFloat(dtype) && ByteWidth(dtype) > 1 &&
         (dtype != DType::kF64 || target.vector_bytes == 64);
}

}  // namespace

std::unique_ptr<Total> MakeTotal(KernelEmitter& emitter, const Node& node,
                                 const Regs& inits, int lanes,
                                 const Team& team) {
  if (lanes > 1 && KeepsExtremes(emitter.target(), node)) {
    return std::make_unique<ExtremeTotal>(emitter, node, inits[0], lanes);
  }
  if (!OrderMatters(node) || !SpaceOf(node).has_rows()) {
    return std::make_unique<NestedTotal>(emitter, node, inits, lanes, team);
  }
  if (emitter.target().is_gpu() || EarlierSteps(node) > 0) {
    return std::make_unique<TreeTotal>(emitter, node, inits[0], team);
  }
  return std::make_unique<InterleavedTotal>(emitter, node, inits[0], lanes);
}

}  // namespace kcall
