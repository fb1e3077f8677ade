// Programs that the compiler would never write, as the contents of .kx files.
// Each takes i32[n] and gives i32[1].

#ifndef KCALL_TESTS_RUNTIME_CUDA_HANDMADE_H_
#define KCALL_TESTS_RUNTIME_CUDA_HANDMADE_H_

#include <cstdint>
#include <string>
#include <vector>

namespace kcall {

struct HandmadeVariant {
  // The kernel gives this number, plus the cluster's size if that is over one.
  // It faults if the number is negative.
  int gives = 0;
  int least_n = 0;
  uint32_t alignment = 4;
  uint32_t cluster_blocks = 1;
  uint32_t shared_bytes = 0;  // The kernel uses the last of them.
};

struct HandmadeTarget {
  std::string target = "sm_80";
  std::vector<HandmadeVariant> variants;
  std::string ptx_version = "7.8";
};

std::string Handmade(const std::vector<HandmadeTarget>& targets);

}  // namespace kcall

#endif  // KCALL_TESTS_RUNTIME_CUDA_HANDMADE_H_
