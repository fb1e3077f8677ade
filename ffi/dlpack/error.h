// The bindings report failures as the C++ API does, by throwing kcall::Error,
// which Python then raises.

#ifndef KCALL_FFI_DLPACK_ERROR_H_
#define KCALL_FFI_DLPACK_ERROR_H_

#include <string>

#include "kcall/types.hpp"

namespace kcall::dlpack {

[[noreturn]] inline void Refuse(const std::string& message) {
  throw Error(KCALL_INVALID_ARGUMENT, message);
}

}  // namespace kcall::dlpack

#endif  // KCALL_FFI_DLPACK_ERROR_H_
