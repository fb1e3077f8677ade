#include <cstdint>

#include "tools/numpy/npy.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  kcall::ParseNpy({reinterpret_cast<const char*>(data), size}).IgnoreError();
  return 0;
}
