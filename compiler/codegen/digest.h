// A cryptographic hash. It is in this folder because LLVM supplies it.

#ifndef KCALL_COMPILER_CODEGEN_DIGEST_H_
#define KCALL_COMPILER_CODEGEN_DIGEST_H_

#include <cstddef>
#include <initializer_list>
#include <string>

#include "absl/strings/string_view.h"

namespace kcall {

inline constexpr size_t kDigestLength = 40;

// In hexadecimal. Where one part ends and the next begins matters.
std::string Digest(std::initializer_list<absl::string_view> parts);

}  // namespace kcall

#endif  // KCALL_COMPILER_CODEGEN_DIGEST_H_
