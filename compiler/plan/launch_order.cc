#include "compiler/plan/launch_order.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/fusion/indexing.h"
#include "compiler/plan/in_place.h"

namespace kcall {
namespace {

// For each fusion, the values whose buffers it should stay free to write over.
std::vector<Values> FindOverwritten(const FusedGraph& fused,
                                    const InPlaceAnalysis& analysis,
                                    absl::Span<const Alias> wanted) {
  std::vector<Values> overwritten(fused.fusions.size());
  for (size_t i = 0; i < fused.fusions.size(); ++i) {
    for (Value output : fused.fusions[i].outputs) {
      if (const auto old = analysis.Replaced(output)) {
        overwritten[i].push_back(*old);
      }
    }
  }
  const auto writer_of = [&](int result) {
    return analysis.Writer(analysis.Versions(result).back());
  };
  const auto keep = [&](int result, int parameter) {
    const std::optional<int> writer = writer_of(result);
    if (writer && analysis.Allows(result, parameter)) {
      overwritten[*writer].push_back(fused.graph->parameters[parameter]);
    }
  };
  for (const Alias& pair : wanted) keep(pair.result, pair.operand);
  for (int result = 0; result < fused.graph->results.size(); ++result) {
    const std::optional<int> writer = writer_of(result);
    if (!writer || fused.fusions[*writer].runs_alone()) continue;
    for (Value input : fused.fusions[*writer].inputs) {
      if (input->op != Op::kParameter) continue;
      keep(result, input->get<ParameterAttrs>().number);
    }
  }
  return overwritten;
}

class Orderer {
 public:
  Orderer(const FusedGraph& fused, absl::Span<const Alias> wanted,
          const Tuning& tuning)
      : fusions_(fused.fusions),
        tuning_(tuning),
        analysis_(fused),
        overwritten_(FindOverwritten(fused, analysis_, wanted)),
        round_of_(fusions_.size(), kNotPutOff) {
    for (Value result : fused.graph->results) returned_.insert(Storage(result));
  }

  std::vector<Round> Run(absl::FunctionRef<bool(const Fusion&)> may_share) && {
    const int64_t most_held = tuning_.sharing.most_held_bytes;
    for (int i = 0; i < fusions_.size(); ++i) {
      const int64_t bytes = HeldBytes(fusions_[i]);
      if (bytes <= most_held && may_share(fusions_[i])) {
        if (held_bytes_ + bytes > most_held) RunBefore(put_off_.size());
        PutOff(i, bytes);
      } else {
        RunBefore(EarliestRound(i));
        order_.push_back({i});
      }
      for (Value value : BuffersRead(fusions_[i])) readers_[value].push_back(i);
    }
    RunBefore(put_off_.size());
    return std::move(order_);
  }

 private:
  static constexpr int kNotPutOff = -1;

  struct WaitingRound {
    Round fusions;
    int64_t held_bytes = 0;
  };

  // The workspace that is in use for longer if the fusion waits.
  int64_t HeldBytes(const Fusion& fusion) const {
    int64_t bytes = 0;
    for (const Values* values : {&fusion.inputs, &fusion.outputs}) {
      for (Value value : *values) {
        const std::optional<int> writer = analysis_.Writer(value);
        // What a waiting fusion writes is counted already.
        if (!writer || returned_.contains(value) ||
            round_of_[*writer] >= next_round_) {
          continue;
        }
        bytes += Estimate(value.type().bytes(), tuning_.chain.large_size);
      }
    }
    return bytes;
  }

  int EarliestRound(int fusion) {
    int round = next_round_;
    const auto follow = [&](int other) {
      round = std::max(round, round_of_[other] + 1);
    };
    for (Value value : BuffersRead(fusions_[fusion])) {
      if (const auto writer = analysis_.Writer(value)) follow(*writer);
    }
    for (Value value : overwritten_[fusion]) {
      for (int reader : readers_[value]) follow(reader);
    }
    return round;
  }

  void PutOff(int fusion, int64_t bytes) {
    const int round = round_of_[fusion] = EarliestRound(fusion);
    if (round == put_off_.size()) put_off_.emplace_back();
    put_off_[round].fusions.push_back(fusion);
    put_off_[round].held_bytes += bytes;
    held_bytes_ += bytes;
  }

  void RunBefore(size_t round) {
    for (; next_round_ < round; ++next_round_) {
      order_.push_back(std::move(put_off_[next_round_].fusions));
      held_bytes_ -= put_off_[next_round_].held_bytes;
    }
  }

  const std::vector<Fusion>& fusions_;
  const Tuning& tuning_;
  const InPlaceAnalysis analysis_;
  const std::vector<Values> overwritten_;
  absl::flat_hash_set<Value> returned_;
  absl::flat_hash_map<Value, std::vector<int>> readers_;  // So far.

  std::vector<WaitingRound> put_off_;
  int next_round_ = 0;  // Those of `put_off_` before this one have run.
  std::vector<int> round_of_;
  int64_t held_bytes_ = 0;
  std::vector<Round> order_;
};

}  // namespace

std::vector<Round> OrderInRounds(
    const FusedGraph& fused, absl::Span<const Alias> wanted,
    absl::FunctionRef<bool(const Fusion&)> may_share, const Tuning& tuning) {
  return Orderer(fused, wanted, tuning).Run(may_share);
}

}  // namespace kcall
