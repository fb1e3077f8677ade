// How many elements a GPU's thread works on at once. Each has a copy of the
// fusion's code, and a costly fusion is not waiting for memory anyway.

#ifndef KCALL_COMPILER_SCHEDULE_GPU_LANES_H_
#define KCALL_COMPILER_SCHEDULE_GPU_LANES_H_

#include "compiler/fusion/fusion.h"
#include "compiler/target.h"

namespace kcall {

// In all of a thread's vectors together. A power of two.
int MostGpuElements(const Fusion& fusion);

// In one vector.
int ChooseGpuLanes(const Fusion& fusion, const Target& target);

}  // namespace kcall

#endif  // KCALL_COMPILER_SCHEDULE_GPU_LANES_H_
