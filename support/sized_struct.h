// Reads the C APIs' size-prefixed structs.

#ifndef KCALL_SUPPORT_SIZED_STRUCT_H_
#define KCALL_SUPPORT_SIZED_STRUCT_H_

#include <cstring>

#include "absl/status/status.h"
#include "support/status.h"

namespace kcall {

// The caller may have been built against any version of the header. The fields
// that its struct lacks are zero, as are all of them if it gave none.
template <typename T>
absl::Status ReadStruct(const T* given, T& out) {
  out = {};
  if (!given) return absl::OkStatus();
  if (given->struct_size >= sizeof(T)) {
    out = *given;
  } else if (given->struct_size > sizeof given->struct_size) {
    std::memcpy(&out, given, given->struct_size);
  } else {
    return InvalidArgument("a struct's `struct_size` is not set");
  }
  return absl::OkStatus();
}

}  // namespace kcall

#endif  // KCALL_SUPPORT_SIZED_STRUCT_H_
