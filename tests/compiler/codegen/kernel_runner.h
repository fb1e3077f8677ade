// Compiles a hand-built kernel and runs it through libkcall.

#ifndef KCALL_TESTS_COMPILER_CODEGEN_KERNEL_RUNNER_H_
#define KCALL_TESTS_COMPILER_CODEGEN_KERNEL_RUNNER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/kernel/kernel.h"
#include "compiler/target.h"
#include "runtime/artifact/artifact.h"

namespace kcall::kernel {

// Every CPU level that this machine runs, and the first GPU if there is one.
std::vector<Target> RunnableTargets();

// The contents of one of a kernel's global memories.
struct HostBuffer {
  template <typename T>
  HostBuffer(std::vector<T>& elements)  // NOLINT: implicit, for brevity.
      : data(elements.data()), bytes(elements.size() * sizeof(T)) {}

  void* data;
  size_t bytes;
};

class KernelRunner {
 public:
  static absl::StatusOr<KernelRunner> Compile(const Kernel& kernel,
                                              const Target& target,
                                              bool fast_math = false);

  // Copies every buffer to the device, aligned to 256 bytes, and the written
  // ones back.
  absl::Status Run(int64_t blocks, const std::vector<HostBuffer>& buffers,
                   const std::vector<int64_t>& sizes = {}) const;

 private:
  Artifact ArtifactFor(int64_t blocks, const std::vector<HostBuffer>& buffers,
                       const std::vector<int64_t>& sizes) const;

  Target::Family family_;
  Executable executable_;
  Variant variant_;
  std::vector<bool> written_;
};

}  // namespace kcall::kernel

#endif  // KCALL_TESTS_COMPILER_CODEGEN_KERNEL_RUNNER_H_
