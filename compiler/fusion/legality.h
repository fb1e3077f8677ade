// Whether stages can share a kernel, and if not, why.

#ifndef KCALL_COMPILER_FUSION_LEGALITY_H_
#define KCALL_COMPILER_FUSION_LEGALITY_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/fusion/fusion.h"

namespace kcall {

// A kernel in the making: stages that it does not own, and their places in it.
struct Group {
  struct Member {
    const Stage* stage;
    bool per_line = false;
    int phase = 0;
  };

  explicit Group(const Stage& stage);

  bool is_kernel() const;

  std::vector<Member> members;  // In the graph's order.
  Domain domain;
};

// The group of both, or the reason that there is none. Paths from one to the
// other through a third are the caller's concern.
absl::StatusOr<Group> Merge(const Group& a, const Group& b,
                            const Target& target);

}  // namespace kcall

#endif  // KCALL_COMPILER_FUSION_LEGALITY_H_
