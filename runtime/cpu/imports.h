// The functions that CPU kernels may call. The list is part of the artifact
// format: it may grow, but not shrink.

#ifndef KCALL_RUNTIME_CPU_IMPORTS_H_
#define KCALL_RUNTIME_CPU_IMPORTS_H_

#include "absl/strings/string_view.h"

namespace kcall {

// Null if `name` is not on the list.
const void* FindImport(absl::string_view name);

}  // namespace kcall

#endif  // KCALL_RUNTIME_CPU_IMPORTS_H_
