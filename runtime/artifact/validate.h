// Checks an artifact once, so that the runtime can index by its numbers freely.

#ifndef KCALL_RUNTIME_ARTIFACT_VALIDATE_H_
#define KCALL_RUNTIME_ARTIFACT_VALIDATE_H_

#include "absl/status/status.h"
#include "runtime/artifact/artifact.h"

namespace kcall {

// Checks every enumerator and id, and every bound that depends on no operand.
absl::Status ValidateArtifact(const Artifact& artifact);

}  // namespace kcall

#endif  // KCALL_RUNTIME_ARTIFACT_VALIDATE_H_
