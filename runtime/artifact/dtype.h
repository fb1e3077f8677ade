// Element types. Their numbers are part of the artifact format.

#ifndef KCALL_RUNTIME_ARTIFACT_DTYPE_H_
#define KCALL_RUNTIME_ARTIFACT_DTYPE_H_

#include <cstdint>
#include <iterator>

#include "absl/strings/string_view.h"

namespace kcall {

enum class DType : uint8_t {
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF8E4M3FN,
  kF8E5M2,
  kF16,
  kBF16,
  kF32,
  kF64,
  kC64,
  kC128,
};

enum class DTypeKind : uint8_t { kBool, kSigned, kUnsigned, kFloat, kComplex };

struct DTypeInfo {
  absl::string_view name;
  DTypeKind kind;
  int bytes;
  int mantissa_bits = 0;  // Stored bits, of real floats only.
};

inline constexpr DTypeInfo kDTypes[] = {
    {"bool", DTypeKind::kBool, 1},       {"i8", DTypeKind::kSigned, 1},
    {"i16", DTypeKind::kSigned, 2},      {"i32", DTypeKind::kSigned, 4},
    {"i64", DTypeKind::kSigned, 8},      {"u8", DTypeKind::kUnsigned, 1},
    {"u16", DTypeKind::kUnsigned, 2},    {"u32", DTypeKind::kUnsigned, 4},
    {"u64", DTypeKind::kUnsigned, 8},    {"f8E4M3FN", DTypeKind::kFloat, 1, 3},
    {"f8E5M2", DTypeKind::kFloat, 1, 2}, {"f16", DTypeKind::kFloat, 2, 10},
    {"bf16", DTypeKind::kFloat, 2, 7},   {"f32", DTypeKind::kFloat, 4, 23},
    {"f64", DTypeKind::kFloat, 8, 52},   {"c64", DTypeKind::kComplex, 8},
    {"c128", DTypeKind::kComplex, 16},
};
inline constexpr int kDTypeCount = std::size(kDTypes);

constexpr const DTypeInfo& Info(DType t) {
  return kDTypes[static_cast<int>(t)];
}
constexpr absl::string_view Name(DType t) { return Info(t).name; }
constexpr int ByteWidth(DType t) { return Info(t).bytes; }
constexpr int BitWidth(DType t) { return 8 * ByteWidth(t); }

constexpr bool IsSigned(DType t) { return Info(t).kind == DTypeKind::kSigned; }
constexpr bool IsUnsigned(DType t) {
  return Info(t).kind == DTypeKind::kUnsigned;
}
constexpr bool IsInteger(DType t) { return IsSigned(t) || IsUnsigned(t); }
constexpr bool IsFloat(DType t) { return Info(t).kind == DTypeKind::kFloat; }
constexpr bool IsNarrowFloat(DType t) { return IsFloat(t) && ByteWidth(t) < 4; }
constexpr bool IsComplex(DType t) {
  return Info(t).kind == DTypeKind::kComplex;
}

// The integers as wide as `t`, which has at most 64 bits.
constexpr DType UnsignedLike(DType t) {
  const int bytes = ByteWidth(t);
  return bytes == 1   ? DType::kU8
         : bytes == 2 ? DType::kU16
         : bytes == 4 ? DType::kU32
                      : DType::kU64;
}
constexpr DType SignedLike(DType t) {
  const int bytes = ByteWidth(t);
  return bytes == 1   ? DType::kI8
         : bytes == 2 ? DType::kI16
         : bytes == 4 ? DType::kI32
                      : DType::kI64;
}

// The type of a complex number's parts; any other type is its own.
constexpr DType ComponentType(DType t) {
  return t == DType::kC64 ? DType::kF32 : t == DType::kC128 ? DType::kF64 : t;
}

}  // namespace kcall

#endif  // KCALL_RUNTIME_ARTIFACT_DTYPE_H_
