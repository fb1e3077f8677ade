#include <cstdint>
#include <random>

#include "compiler/import/bytecode_reader.h"
#include "tests/fuzz/import_check.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// Sections have their lengths in front, so most edits that move bytes end at
// the first check. Half of the edits change one small integer where it is.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 2 == 0) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  uint8_t& byte = data[random() % size];
  // An integer below 128 is one byte, with its lowest bit set.
  const int step = 2 * static_cast<int>(random() % 9) - 8;
  byte = random() % 2 == 0 ? byte + step : 2 * (random() % 32) + 1;
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view source(reinterpret_cast<const char*>(data), size);
  if (!kcall::IsBytecode(source)) return -1;
  kcall::CheckImport(source);
  return 0;
}
