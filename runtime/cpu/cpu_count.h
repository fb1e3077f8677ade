// How many threads this process can keep busy.

#ifndef KCALL_RUNTIME_CPU_CPU_COUNT_H_
#define KCALL_RUNTIME_CPU_CPU_COUNT_H_

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace kcall {

// KCALL_NUM_THREADS if set; else the fewer of the processors in the affinity
// mask and those that the container's quota pays for.
int UsableThreads();

// The tightest CPU quota, rounded up, on any cgroup above or at the ones listed
// in `memberships`, the text of /proc/self/cgroup, under the mount at `root`.
std::optional<int> CgroupCpuQuota(absl::string_view memberships,
                                  const std::string& root);

}  // namespace kcall

#endif  // KCALL_RUNTIME_CPU_CPU_COUNT_H_
