// What the compiler knows about a machine. Devices are data: schedules and
// lowerings read these fields and never a target's name.

#ifndef KCALL_COMPILER_TARGET_H_
#define KCALL_COMPILER_TARGET_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace kcall {

struct Target {
  enum class Family : uint8_t { kCpu, kCuda, kSpirv };

  std::string name;
  Family family = Family::kCpu;

  // A SIMD register on a CPU; one thread's widest access on a GPU.
  int vector_bytes = 16;
  bool has_fma = true;
  // Whether every device has f64, so that narrower types may be computed in it.
  bool has_f64 = true;
  bool has_scale = false;  // One instruction for x * 2^n.
  // Whether add, subtract, multiply, min, max and compare exist for the type.
  bool has_f16_arithmetic = false;
  bool has_bf16_arithmetic = false;
  // Whether one instruction converts the type to f32, and one back.
  bool has_f16_conversion = false;
  bool has_bf16_conversion = false;

  bool has_nontemporal_stores = false;
  // CPUs only.
  int vector_registers = 0;
  bool has_pair_dot = false;  // See kernel::Opcode::kPairDot.
  // Whether a compare gives a mask that any other instruction can take.
  bool has_mask_registers = false;
  // Whether one instruction does kernel::Opcode::kMax for floats.
  bool has_float_maximum = false;

  // GPUs only.
  int warp_size = 1;  // The threads that can shuffle; 1 if none can be assumed.
  int max_threads = 1;
  int max_shared_bytes = 0;
  int max_parameters = 0;  // Of a kernel, at 8 bytes each.
  int max_cluster_blocks = 1;
  bool has_tensor_cores = false;  // For f16, bf16 and 8-bit integers.
  int multiprocessors = 1;        // Of a typical device.

  bool is_gpu() const { return family != Family::kCpu; }
};

// "sm_NN", "spirv", a CPU level, or "cpu" for this machine's best level.
absl::StatusOr<Target> ParseTarget(absl::string_view name);

// In order, without repeats.
absl::StatusOr<std::vector<Target>> ParseTargets(
    absl::Span<const std::string> names);

// The PTX version that introduced a CUDA target, times ten.
int LowestPtxVersion(const Target& target);

}  // namespace kcall

#endif  // KCALL_COMPILER_TARGET_H_
