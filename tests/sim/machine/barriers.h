// A block's barriers and a cluster's. Warps arrive whole, and threads that have
// exited are never waited for.

#ifndef KCALL_TESTS_SIM_MACHINE_BARRIERS_H_
#define KCALL_TESTS_SIM_MACHINE_BARRIERS_H_

#include "tests/sim/machine/machine.h"

namespace kcall::sim {

// Acts if all of a warp's lanes wait at a barrier. Returns whether it did.
bool ResolveBarrier(Machine& machine, Warp& warp);

void ExitLanes(Machine& machine, Warp& warp, LaneMask lanes);

// Once no warp can move: faults unless they all ended, and ended properly.
void CheckClusterEnded(Machine& machine);

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_MACHINE_BARRIERS_H_
