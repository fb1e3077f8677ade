#include "compiler/schedule/choose.h"

#include <algorithm>
#include <optional>

#include "compiler/schedule/choosers.h"

namespace kcall {
namespace {

std::optional<TransposedAxis> ChooseTransposedAxis(const Problem& problem) {
  const SharedTuning& tuning = problem.tuning.shared;
  const std::vector<Shape> shapes = DistinctShapes(problem.fusion);
  for (int shape = 0; shape < shapes.size(); ++shape) {
    const Shape& dims = shapes[shape];
    for (int axis = 0; axis + 1 < dims.size(); ++axis) {
      if (std::min(problem.Guess(dims[axis]), problem.Guess(dims.back())) <
          tuning.min_transposed_side) {
        continue;
      }
      if (const auto found = FindTransposition(
              problem.fusion, {shape, axis, tuning.max_transposed_inputs})) {
        return TransposedAxis{shape, axis,
                              static_cast<int>(found->reads.size())};
      }
    }
  }
  return std::nullopt;
}

std::vector<Config> ChooseForGpu(const Problem& problem) {
  const Fusion& fusion = problem.fusion;
  if (fusion.domain.is_flat()) {
    const auto transposed = ChooseTransposedAxis(problem);
    return transposed ? ChooseGpuTranspose(problem, *transposed)
                      : ChooseGpuLoop(problem);
  }
  return HasColumnDot(fusion) ? ChooseGpuStrips(problem)
                              : ChooseGpuLines(problem);
}

std::vector<Config> ChooseForCpu(const Problem& problem) {
  const Domain& domain = problem.fusion.domain;
  if (domain.is_flat()) {
    const auto transposed = ChooseTransposedAxis(problem);
    if (transposed) return {{ChooseCpuTranspose(problem, *transposed)}};
  }
  if (const auto tuples = ChooseCpuTuples(problem)) return {{*tuples}};
  if (domain.is_flat()) return ChooseCpuRows(problem);
  // Partial sums of more columns than one strip are best made in memory order.
  const bool wide_partials =
      !domain.space && problem.Guess(domain.lines().inner) >
                           problem.tuning.Threshold(kMaxCpuLanes);
  if (domain.lines().has_rows() || wide_partials) return ChooseCpuRows(problem);
  return {{ChooseCpuStrips(problem)}};
}

}  // namespace

std::vector<int> ChooseFullUnroll(const Problem& problem,
                                  const std::vector<SweepStages>& sweeps) {
  const SharedTuning& tuning = problem.tuning.shared;
  std::vector<int> iterations;
  iterations.reserve(sweeps.size());
  for (const SweepStages& sweep : sweeps) {
    iterations.push_back(sweep.has_totals()
                             ? std::min(tuning.full_unroll_iterations,
                                        tuning.full_unroll_cost / sweep.cost)
                             : 0);
  }
  return iterations;
}

int ChooseTileHeight(const Problem& problem) {
  const Fusion& fusion = problem.fusion;
  const SharedTuning& tuning = problem.tuning.shared;
  const bool pays =
      HasContraction(fusion) && fusion.cost() <= tuning.max_tiled_cost &&
      problem.Guess(fusion.domain.lines().outer) >= tuning.strips_in_tile;
  return pays ? tuning.strips_in_tile : 1;
}

std::vector<Config> Choose(const Fusion& fusion, const Target& target,
                           const Tuning& tuning) {
  const Problem problem{fusion, target, tuning};
  const Op first = fusion.stages[0].node->op;
  if (first == Op::kTally) return ChooseTally(problem);
  if (first == Op::kMerge) return ChooseMerge(problem);
  if (first == Op::kSortedScatter) return ChooseRuns(problem);
  if (fusion.Has(Stage::Kind::kUpdate)) return ChooseUpdate(problem);
  if (fusion.Has(Stage::Kind::kSort)) return ChooseSortedRows(problem);
  if (fusion.Has(Stage::Kind::kLoop)) return ChooseWhile(problem);
  if (fusion.Has(Stage::Kind::kProduct)) {
    return target.is_gpu() ? ChooseGpuProduct(problem)
                           : ChooseCpuProduct(problem);
  }
  return target.is_gpu() ? ChooseForGpu(problem) : ChooseForCpu(problem);
}

}  // namespace kcall
