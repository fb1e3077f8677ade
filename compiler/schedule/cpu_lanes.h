// How wide a CPU loop's vectors are.

#ifndef KCALL_COMPILER_SCHEDULE_CPU_LANES_H_
#define KCALL_COMPILER_SCHEDULE_CPU_LANES_H_

#include <algorithm>
#include <bit>

#include "compiler/schedule/emit/kernel_emitter.h"
#include "compiler/schedule/layout.h"

namespace kcall {

inline constexpr int kMaxCpuLanes = 64;
inline constexpr int kCheapLoopCost = 12;

// A vector of several registers unrolls the loop and gives a sum independent
// accumulators. Cheap loops need that most, and costly ones would spill.
inline int ChooseCpuLanes(const KernelEmitter& emitter, int cost,
                          const Expr& length) {
  constexpr int kCostly = 160;
  const int registers = cost <= kCheapLoopCost ? 4 : cost <= kCostly ? 2 : 1;
  // Narrow types are computed in 32-bit lanes.
  const int width = std::max(StreamedWidth(emitter.fusion()), 4);
  const int lanes = registers * emitter.target().vector_bytes / width;
  const uint64_t enough =
      std::bit_ceil<uint64_t>(std::max<int64_t>(Estimate(length), 1));
  return static_cast<int>(
      std::min<uint64_t>(std::min(lanes, kMaxCpuLanes), enough));
}

}  // namespace kcall

#endif  // KCALL_COMPILER_SCHEDULE_CPU_LANES_H_
