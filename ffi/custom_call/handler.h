// A user's C function as a custom call.

#ifndef KCALL_FFI_CUSTOM_CALL_HANDLER_H_
#define KCALL_FFI_CUSTOM_CALL_HANDLER_H_

#include "absl/status/status.h"
#include "kcall/kcall.h"

namespace kcall {

absl::Status RegisterHandler(const kcall_custom_call& call);

}  // namespace kcall

#endif  // KCALL_FFI_CUSTOM_CALL_HANDLER_H_
