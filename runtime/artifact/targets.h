// What a target's name says, and which CPU targets this machine runs.

#ifndef KCALL_RUNTIME_ARTIFACT_TARGETS_H_
#define KCALL_RUNTIME_ARTIFACT_TARGETS_H_

#include <optional>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace kcall {

// Every CPU level of this machine's architecture, best first.
absl::Span<const char* const> HostArchitectureTargets();

// Those that this processor and its operating system can run, best first.
absl::Span<const char* const> HostCpuTargets();

// Of any architecture.
bool IsCpuTarget(absl::string_view target);

// 90 for "sm_90" or "sm_90a"; nothing if the target is not a CUDA one.
std::optional<int> SmVersion(absl::string_view target);

}  // namespace kcall

#endif  // KCALL_RUNTIME_ARTIFACT_TARGETS_H_
