// Error propagation. kInvalidArgument and kUnimplemented are the user's errors
// and say what to change; kInternal is a fault in kcall.

#ifndef KCALL_SUPPORT_STATUS_H_
#define KCALL_SUPPORT_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define KCALL_RETURN_IF_ERROR(expression)                               \
  do {                                                                  \
    if (absl::Status kcall_status = (expression); !kcall_status.ok()) { \
      return kcall_status;                                              \
    }                                                                   \
  } while (false)

#define KCALL_ASSIGN_OR_RETURN(target, expression) \
  KCALL_ASSIGN_OR_RETURN_(KCALL_CONCAT(kcall_or_, __LINE__), target, expression)

#define KCALL_ASSIGN_OR_RETURN_(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return result.status();                 \
  target = *std::move(result)

#define KCALL_CONCAT(a, b) KCALL_CONCAT_(a, b)
#define KCALL_CONCAT_(a, b) a##b

namespace kcall {

template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Unimplemented(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status FailedPrecondition(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Internal(const Parts&... parts) {
  return absl::InternalError(absl::StrCat("internal error: ", parts...));
}

}  // namespace kcall

#endif  // KCALL_SUPPORT_STATUS_H_
