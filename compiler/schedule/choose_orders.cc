// Configs for the kernels of sorts and updates, on any target.

#include <algorithm>

#include "compiler/fusion/sort_layout.h"
#include "compiler/schedule/choosers.h"
#include "compiler/schedule/rounding.h"

namespace kcall {
namespace {

// A GPU's launch ends with a fallback.
std::vector<Config> WithFallback(const Problem& problem, Schedule fast,
                                 Schedule any) {
  if (!problem.target.is_gpu()) return {{std::move(fast)}};
  return {{std::move(fast)}, {std::move(any), /*is_fallback=*/true}};
}

// The lanes for a CPU's loop over `length` elements.
int CpuLanes(const Problem& problem, const Expr& length) {
  return ChooseCpuLanes(problem, problem.fusion.cost(), length);
}

// For rows of at most `length`.
SortedRowsConfig ChooseSortedRows(const Problem& problem, int64_t length) {
  const Target& target = problem.target;
  const SortTuning& tuning = problem.tuning.sort;
  const Node& sort = *SortOf(problem.fusion).node;
  const SortLayout layout(sort.operands, sort.get<SortAttrs>().keys);
  const Expr& whole = sort.operands[0].dims()[1];
  const Expr& kept = sort.type().dims[1];
  const int64_t needed =
      PowerOfTwoAtLeast(kept.is_constant() ? kept.constant() : length);
  int64_t bytes = 0;
  for (DType word : layout.words) bytes += std::max(ByteWidth(word), 4);

  SortedRowsConfig config{.max_length = whole.is_constant() ? 0 : length};
  if (!target.is_gpu()) {
    // Exchanging lanes takes two registers.
    const int64_t in_register = PowerOfTwoAtMost(target.vector_bytes / bytes);
    config.network_lanes = std::min<int64_t>(
        {std::clamp(needed, 2 * in_register,
                    tuning.cpu_network_registers * in_register),
         PowerOfTwoAtLeast(length), kMaxCpuLanes});
    config.lanes = CpuLanes(problem, length);
    config.rows = std::max<int64_t>(
        problem.tuning.cpu.block_elements / tuning.cpu_block_share / length, 1);
    return config;
  }
  const GpuTuning& gpu = problem.tuning.gpu;
  config.network_lanes =
      std::min(PowerOfTwoAtMost(tuning.gpu_network_bytes / bytes),
               PowerOfTwoAtLeast(length));
  config.lanes = ChooseGpuLanes(problem);
  while (!IsMultipleOf(whole, config.lanes)) config.lanes /= 2;
  config.lanes = std::min(config.lanes, config.network_lanes);
  // Each thread exchanges one pair of vectors at a step.
  config.team = std::min<int64_t>(
      PowerOfTwoAtMost(PowerOfTwoAtLeast(length) / config.network_lanes / 2),
      std::min(gpu.largest_team, target.max_threads));
  config.rows = std::max(gpu.block_threads / config.team, 1);
  const int64_t room =
      std::min(tuning.gpu_scratch_bytes,
               target.max_shared_bytes - gpu.reserved_shared_bytes);
  while (config.rows > 1 &&
         config.rows * PowerOfTwoAtLeast(length) * layout.bytes() > room) {
    config.rows /= 2;
    config.team *= 2;
  }
  return config;
}

}  // namespace

std::vector<Config> ChooseSortedRows(const Problem& problem) {
  const SortTuning& tuning = problem.tuning.sort;
  const Expr& length = problem.fusion.domain.space->length;
  int64_t longest = length.is_constant() ? length.constant() : 1;
  while (!IsNonNegative(longest - length)) longest *= 2;

  std::vector<Config> configs;
  if (!length.is_constant() && problem.target.is_gpu()) {
    for (int64_t bound = problem.tuning.Threshold(tuning.shortest_length_bound);
         bound < longest; bound *= tuning.length_bound_step) {
      if (IsNonNegative(length - bound - 1)) continue;
      configs.push_back({ChooseSortedRows(problem, bound)});
    }
  }
  const SortedRowsConfig last = ChooseSortedRows(problem, longest);
  std::ranges::copy(WithFallback(problem, last, last),
                    std::back_inserter(configs));
  return configs;
}

std::vector<Config> ChooseTally(const Problem& problem) {
  const SortTuning& tuning = problem.tuning.sort;
  const Node& tally = *problem.fusion.stages[0].node;
  const int threads = problem.target.is_gpu() ? tuning.tally_threads : 1;
  const int lanes = std::min<int64_t>(
      tuning.tally_lanes, tally.get<ChunkAttrs>().chunk.constant() / threads);
  return WithFallback(problem, TallyConfig{threads, lanes},
                      TallyConfig{threads});
}

std::vector<Config> ChooseMerge(const Problem& problem) {
  const MergeConfig config{
      problem.target.is_gpu() ? problem.tuning.gpu.block_threads : 1};
  return WithFallback(problem, config, config);
}

std::vector<Config> ChooseRuns(const Problem& problem) {
  const Stage& stage = problem.fusion.stages[0];
  const Expr& inner = stage.dims[2];
  if (!problem.target.is_gpu()) {
    const int whole = PowerOfTwoAtLeast(problem.Guess(inner));
    int lanes = CpuLanes(problem, whole);
    // Each vector is a trip to a random address, so longer ones pay, unless the
    // last needs a mask that is only known at run time.
    if (inner.is_constant()) lanes = std::min({2 * lanes, whole, kMaxCpuLanes});
    const int64_t chunk = stage.node->get<ChunkAttrs>().chunk.constant();
    const int64_t block = problem.tuning.cpu.block_elements / (chunk * lanes);
    return {
        {RunsConfig{static_cast<int>(std::max<int64_t>(block, 1)), lanes,
                    lanes > 1 ? problem.tuning.scatter.prefetch_updates : 0}}};
  }
  const int threads = problem.tuning.gpu.block_threads;
  int lanes = ChooseGpuLanes(problem);
  while (!IsMultipleOf(inner, lanes)) lanes /= 2;
  return WithFallback(problem, RunsConfig{threads, lanes}, RunsConfig{threads});
}

std::vector<Config> ChooseUpdate(const Problem& problem) {
  const Stage& stage = problem.fusion.stages[0];
  const UpdateAxes axes = SplitUpdateAxes(stage);
  UpdateConfig config{.block = problem.tuning.shared.update_block};
  if (!problem.target.is_gpu() && axes.lane_axis >= 0) {
    config.lanes = CpuLanes(problem, stage.dims[axes.lane_axis]);
    if (stage.node->op == Op::kScatter &&
        stage.node->regions[0]->nodes.size() <=
            problem.tuning.scatter.short_combiner) {
      config.unroll =
          std::min(config.lanes, problem.tuning.scatter.lane_unroll);
    }
    if (axes.lanes_may_meet()) {
      config.block = std::max<int64_t>(problem.tuning.cpu.block_elements /
                                           problem.Guess(Product(axes.serial)),
                                       1);
    }
  }
  return WithFallback(problem, config, config);
}

}  // namespace kcall
