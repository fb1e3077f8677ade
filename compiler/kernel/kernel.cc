#include "compiler/kernel/kernel.h"

namespace kcall::kernel {

int64_t SharedBytes(const Kernel& kernel) {
  int64_t bytes = 0;
  for (const auto& memory : kernel.memories) {
    if (memory->space != Memory::Space::kShared) continue;
    bytes += (memory->elements * ByteWidth(memory->dtype) + 63) / 64 * 64;
  }
  return bytes;
}

}  // namespace kcall::kernel
