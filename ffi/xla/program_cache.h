// The programs that XLA's calls have carried, so that each is loaded once.
// XLA can hold state for a handler, but the way to ask has changed between FFI
// versions; a cache of our own works with all of them.

#ifndef KCALL_FFI_XLA_PROGRAM_CACHE_H_
#define KCALL_FFI_XLA_PROGRAM_CACHE_H_

#include <memory>
#include <string_view>

#include "kcall/kcall.h"

namespace kcall::xla {

// Loads `artifact` unless a program is already known by `key`.
kcall_error* FindOrLoad(std::string_view key, std::string_view artifact,
                        std::shared_ptr<const kcall_program>& program);

}  // namespace kcall::xla

#endif  // KCALL_FFI_XLA_PROGRAM_CACHE_H_
