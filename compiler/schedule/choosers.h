// The parts of Choose: a function for each schedule, and what they share.

#ifndef KCALL_COMPILER_SCHEDULE_CHOOSERS_H_
#define KCALL_COMPILER_SCHEDULE_CHOOSERS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/schedule/choose.h"
#include "compiler/schedule/layout.h"
#include "compiler/schedule/sweeps.h"

namespace kcall {

// All that a choice may depend on.
struct Problem {
  int64_t Guess(const Expr& size) const {
    return Estimate(size, tuning.guess.size);
  }
  int element_bytes() const { return WidestElement(fusion, tuning.guess.size); }

  const Fusion& fusion;
  const Target& target;
  const Tuning& tuning;
};

// The `full_unroll` of a config that runs these sweeps in loops.
std::vector<int> ChooseFullUnroll(const Problem& problem,
                                  const std::vector<SweepStages>& sweeps);
// The `height` of a StripsConfig.
int ChooseTileHeight(const Problem& problem);

// For a loop over `length` elements that each cost `cost`.
int ChooseCpuLanes(const Problem& problem, int cost, const Expr& length);
std::vector<Config> ChooseCpuRows(const Problem& problem);
// Gives nothing if vectors along the rows would do as well.
std::optional<CpuTuplesConfig> ChooseCpuTuples(const Problem& problem);
CpuTransposeConfig ChooseCpuTranspose(const Problem& problem,
                                      const TransposedAxis& transposed);
StripsConfig ChooseCpuStrips(const Problem& problem);

std::vector<Config> ChooseCpuProduct(const Problem& problem);
std::vector<Config> ChooseGpuProduct(const Problem& problem);

std::vector<Config> ChooseWhile(const Problem& problem);

// The most elements that a GPU's thread may work on at once, over all its
// vectors. Each has a copy of the fusion's code, so a costly fusion gets fewer.
int MostGpuElements(const Problem& problem);
// The elements in one of those vectors.
int ChooseGpuLanes(const Problem& problem);

std::vector<Config> ChooseGpuLoop(const Problem& problem);
std::vector<Config> ChooseGpuTranspose(const Problem& problem,
                                       const TransposedAxis& transposed);
std::vector<Config> ChooseGpuLines(const Problem& problem);
std::vector<Config> ChooseGpuStrips(const Problem& problem);

// These serve every target.
std::vector<Config> ChooseSortedRows(const Problem& problem);
std::vector<Config> ChooseTally(const Problem& problem);
std::vector<Config> ChooseMerge(const Problem& problem);
std::vector<Config> ChooseRuns(const Problem& problem);
std::vector<Config> ChooseUpdate(const Problem& problem);

}  // namespace kcall

#endif  // KCALL_COMPILER_SCHEDULE_CHOOSERS_H_
