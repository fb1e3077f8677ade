#include "runtime/artifact/crc64.h"

#include <cstring>

namespace kcall {
namespace {

constexpr uint64_t kPolynomial = 0xc96c5795d7870f42;  // ECMA-182's, reflected.

// `of[n][byte]` is the remainder of a byte that is followed by n zero bytes.
struct Remainders {
  constexpr Remainders() {
    for (int byte = 0; byte < 256; ++byte) {
      uint64_t remainder = byte;
      for (auto& table : of) {
        for (int bit = 0; bit < 8; ++bit) {
          remainder = remainder >> 1 ^ (remainder & 1 ? kPolynomial : 0);
        }
        table[byte] = remainder;
      }
    }
  }

  uint64_t of[8][256] = {};
};
constexpr Remainders kRemainders;

}  // namespace

uint64_t Crc64(absl::string_view bytes, uint64_t crc) {
  const auto& of = kRemainders.of;
  crc = ~crc;
  for (uint64_t word; bytes.size() >= 8; bytes.remove_prefix(8)) {
    std::memcpy(&word, bytes.data(), 8);
    word ^= crc;
    crc = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) crc ^= of[7 - i][word >> 8 * i & 0xff];
  }
  for (uint8_t byte : bytes) crc = crc >> 8 ^ of[0][(crc ^ byte) & 0xff];
  return ~crc;
}

}  // namespace kcall
