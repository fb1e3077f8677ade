// Shuffles, votes and the other steps in which named lanes of a warp meet.

#ifndef KCALL_TESTS_SIM_MACHINE_EXCHANGE_H_
#define KCALL_TESTS_SIM_MACHINE_EXCHANGE_H_

#include "tests/sim/machine/machine.h"

namespace kcall::sim {

inline bool IsExchange(Op op) {
  return op >= Op::kShuffle && op <= Op::kWarpSync;
}

// Carries out the step if all the lanes that it names are at `site`.
bool TryExchange(Machine& machine, const Site& site);

// The same for lanes that wait in different fragments, perhaps at different
// instructions of one kind. Returns whether any went on.
bool ResolveExchanges(Machine& machine, Warp& warp);

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_MACHINE_EXCHANGE_H_
