// The checksum of an artifact: CRC-64/XZ, which zlib and Abseil both lack.

#ifndef KCALL_RUNTIME_ARTIFACT_CRC64_H_
#define KCALL_RUNTIME_ARTIFACT_CRC64_H_

#include <cstdint>

#include "absl/strings/string_view.h"

namespace kcall {

// `crc` is the result for whatever came before `bytes`.
uint64_t Crc64(absl::string_view bytes, uint64_t crc = 0);

}  // namespace kcall

#endif  // KCALL_RUNTIME_ARTIFACT_CRC64_H_
