// Loads, stores and atomics, with every lane checked for bounds and alignment.

#ifndef KCALL_TESTS_SIM_MACHINE_ACCESS_H_
#define KCALL_TESTS_SIM_MACHINE_ACCESS_H_

#include "tests/sim/machine/machine.h"

namespace kcall::sim {

void AccessMemory(Machine& machine, const Site& site);

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_MACHINE_ACCESS_H_
