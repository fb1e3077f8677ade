#include "compiler/target.h"

#include <algorithm>
#include <utility>

#include "runtime/artifact/targets.h"
#include "support/status.h"

namespace kcall {
namespace {

struct CpuLevel {
  absl::string_view name;
  int vector_bytes;
  int vector_registers;
  bool has_fma;
  bool has_f16_conversion;
};

constexpr CpuLevel kCpuLevels[] = {
    {"x86-64-v2", 16, 16, false, false},
    {"x86-64-v3", 32, 16, true, true},
    {"x86-64-v4", 64, 32, true, true},
    {"aarch64", 16, 32, true, true},
};

struct CudaArchitecture {
  absl::string_view name;
  int ptx_version;
  int shared_kilobytes;  // That a block may opt in to.
  int multiprocessors;
};

constexpr CudaArchitecture kCudaArchitectures[] = {
    {"sm_75", 63, 64, 40},    {"sm_80", 70, 163, 108},  {"sm_86", 71, 99, 84},
    {"sm_87", 74, 163, 16},   {"sm_89", 78, 99, 128},   {"sm_90", 80, 227, 132},
    {"sm_100", 86, 227, 148}, {"sm_103", 88, 227, 148}, {"sm_110", 90, 227, 20},
    {"sm_120", 87, 99, 170},  {"sm_121", 88, 99, 48},
};
static_assert(std::ranges::equal(kCudaArchitectures, kCudaTargets, {},
                                 &CudaArchitecture::name),
              "the runtime picks a GPU's target from its own list");

Target CpuTarget(const CpuLevel& level) {
  const bool is_x86 = level.name != "aarch64";
  return {.name = std::string(level.name),
          .family = Target::Family::kCpu,
          .vector_bytes = level.vector_bytes,
          .has_fma = level.has_fma,
          .has_scale = level.vector_bytes == 64,  // AVX-512
          .has_f16_conversion = level.has_f16_conversion,
          .has_nontemporal_stores = is_x86,
          .vector_registers = level.vector_registers,
          .has_pair_dot = is_x86,
          .has_mask_registers = level.vector_bytes == 64,
          .has_float_maximum = !is_x86};
}

Target CudaTarget(const CudaArchitecture& architecture) {
  const bool from_ampere = SmVersion(architecture.name) >= 80;
  const bool from_hopper = SmVersion(architecture.name) >= 90;
  return {.name = std::string(architecture.name),
          .family = Target::Family::kCuda,
          .has_f16_arithmetic = true,
          .has_bf16_arithmetic = from_hopper,
          .has_f16_conversion = true,
          .has_bf16_conversion = from_ampere,
          .warp_size = 32,
          .max_threads = 1024,
          .max_shared_bytes = architecture.shared_kilobytes * 1024,
          .max_parameters = 512,
          // Larger clusters are not portable.
          .max_cluster_blocks = from_hopper ? 8 : 1,
          .has_tensor_cores = from_ampere,
          .multiprocessors = architecture.multiprocessors};
}

// What any OpenCL GPU can be expected to have.
Target SpirvTarget() {
  return {.name = "spirv",
          .family = Target::Family::kSpirv,
          .has_f64 = false,  // Intel's integrated GPUs lack it.
          .max_threads = 256,
          .max_shared_bytes = 32 * 1024,
          .max_parameters = 255,  // The format's limit.
          .multiprocessors = 32};
}

absl::Status UnknownTarget(absl::string_view name) {
  std::string known = "cpu";
  for (const CpuLevel& level : kCpuLevels) {
    absl::StrAppend(&known, ", ", level.name);
  }
  for (const CudaArchitecture& architecture : kCudaArchitectures) {
    absl::StrAppend(&known, ", ", architecture.name);
  }
  return InvalidArgument("unknown target '", name, "'; the targets are ", known,
                         " and spirv");
}

}  // namespace

absl::StatusOr<Target> ParseTarget(absl::string_view name) {
  if (name == "cpu") {
    if (HostCpuTargets().empty()) {
      return FailedPrecondition("this processor is older than ",
                                HostArchitectureTargets().back());
    }
    name = HostCpuTargets().front();
  }
  for (const CpuLevel& level : kCpuLevels) {
    if (level.name == name) return CpuTarget(level);
  }
  for (const CudaArchitecture& architecture : kCudaArchitectures) {
    if (architecture.name == name) return CudaTarget(architecture);
  }
  if (name == "spirv") return SpirvTarget();
  return UnknownTarget(name);
}

absl::StatusOr<std::vector<Target>> ParseTargets(
    absl::Span<const std::string> names) {
  std::vector<Target> targets;
  for (const std::string& name : names) {
    KCALL_ASSIGN_OR_RETURN(Target target, ParseTarget(name));
    if (std::ranges::count(targets, target.name, &Target::name) == 0) {
      targets.push_back(std::move(target));
    }
  }
  return targets;
}

int LowestPtxVersion(const Target& target) {
  return std::ranges::find(kCudaArchitectures, target.name,
                           &CudaArchitecture::name)
      ->ptx_version;
}

}  // namespace kcall
