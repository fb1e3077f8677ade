// The processor-specific part of linking: the relocations that LLVM emits for
// position-independent code in the small code model.

#ifndef KCALL_RUNTIME_CPU_RELOCATIONS_H_
#define KCALL_RUNTIME_CPU_RELOCATIONS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace kcall {

// A jump to an address that may be out of a call's reach. The address doubles
// as the symbol's entry in the global offset table.
struct Stub {
  static Stub To(uint16_t machine, uint64_t address);

  uint64_t code;
  uint64_t address;
};

struct Relocation {
  uint32_t type;
  int64_t addend;
  uint64_t symbol;  // Its address.
  const Stub* stub;
  bool is_import;
};

// `place` runs from the bytes to patch to the end of their section.
absl::Status Relocate(const Relocation& relocation, absl::Span<char> place);

}  // namespace kcall

#endif  // KCALL_RUNTIME_CPU_RELOCATIONS_H_
