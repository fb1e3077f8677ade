// Decides where diverged lanes meet again. A warp always runs the lanes whose
// next step has the lowest rank, so ranks follow control flow instead of the
// text: a join comes after both its arms, and a loop's exits after its body.

#ifndef KCALL_TESTS_SIM_PTX_ORDER_H_
#define KCALL_TESTS_SIM_PTX_ORDER_H_

#include <vector>

#include "tests/sim/ptx/kernel.h"

namespace kcall::sim {

void RankSteps(std::vector<Step>& steps);

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_PTX_ORDER_H_
