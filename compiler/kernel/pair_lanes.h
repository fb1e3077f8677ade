// A CPU computes a bf16 in the upper half of a 32-bit lane. Spreading a vector
// of them over such lanes in order takes a shuffle and a shift, and packing it
// again takes more. But loaded as words, the odd elements are there already,
// and the even ones are a shift away.
//
// So a kernel may hold each vector in another order: in each group of lanes,
// the even ones and then the odd ones. Most instructions cannot tell. Accesses
// to bf16 get cheaper, and those to other types cost a permute.

#ifndef KCALL_COMPILER_KERNEL_PAIR_LANES_H_
#define KCALL_COMPILER_KERNEL_PAIR_LANES_H_

#include "compiler/kernel/kernel.h"

namespace kcall::kernel {

// Changes the order, and no result. Vectors shorter than `group` keep theirs.
// Local memories take the new order too, so each access to one must be of whole
// groups, at a multiple of `group`.
void PairLanes(Kernel& kernel, int group);

}  // namespace kcall::kernel

#endif  // KCALL_COMPILER_KERNEL_PAIR_LANES_H_
