// Lets independent kernels share a GPU's launch, whose blocks are divided
// between them. Each keeps its config and its code, and so its bits.

#ifndef KCALL_COMPILER_PLAN_SHARE_LAUNCHES_H_
#define KCALL_COMPILER_PLAN_SHARE_LAUNCHES_H_

#include "absl/types/span.h"
#include "compiler/plan/planner.h"

namespace kcall {

// Reorders the fusions, in the regions too, and sets Fusion::shares_launch.
// `launches` has an entry for each fusion's launch before, and for each of the
// new launches after.
void ShareLaunches(FusedGraph& fused, absl::Span<const Alias> donations,
                   const Target& target, const Tuning& tuning,
                   KernelSet& kernels, Launches& launches);

}  // namespace kcall

#endif  // KCALL_COMPILER_PLAN_SHARE_LAUNCHES_H_
