// How large a module may be. Each limit is well above real use, and keeps a
// broken file from exhausting the stack, the memory or the user's patience.

#ifndef KCALL_COMPILER_IMPORT_LIMITS_H_
#define KCALL_COMPILER_IMPORT_LIMITS_H_

#include <cstdint>

namespace kcall {

inline constexpr int64_t kMaxSourceBytes = int64_t{1} << 30;
// Of brackets in text, and of attributes, types and regions in bytecode.
inline constexpr int kMaxNesting = 200;
// Of calls and regions together, once calls are inlined.
inline constexpr int kMaxCallDepth = 200;
inline constexpr int kMaxRegionDepth = 64;
// Ops, once calls are inlined. One with many operands counts as several.
inline constexpr int64_t kMaxOps = 1'000'000;
inline constexpr int kMaxTupleSize = 1 << 16;
inline constexpr int kMaxSymbols = 1 << 14;

}  // namespace kcall

#endif  // KCALL_COMPILER_IMPORT_LIMITS_H_
