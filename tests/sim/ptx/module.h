// Reads a whole PTX module. Whatever the simulator does not know is rejected
// here, by name and line, whether or not it would ever run.

#ifndef KCALL_TESTS_SIM_PTX_MODULE_H_
#define KCALL_TESTS_SIM_PTX_MODULE_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "tests/sim/ptx/kernel.h"

namespace kcall::sim {

// What the module is loaded into.
struct ModuleHost {
  int compute_capability;  // 90 for sm_90.
  int newest_ptx_version;  // 88 for PTX 8.8.
  // Gives a global or constant variable device memory, and returns its address.
  std::function<uint64_t(std::string_view name, std::span<const uint8_t> bytes,
                         uint32_t alignment)>
      define_variable;
};

struct PtxModule {
  int target = 0;
  std::vector<Kernel> kernels;
};

PtxModule ParseModule(std::string_view text, const ModuleHost& host);

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_PTX_MODULE_H_
