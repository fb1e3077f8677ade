// What each family of targets gives to the one pipeline in codegen.cc.

#ifndef KCALL_COMPILER_CODEGEN_BACKEND_H_
#define KCALL_COMPILER_CODEGEN_BACKEND_H_

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/kernel/kernel.h"
#include "compiler/target.h"
#include "runtime/artifact/artifact.h"

namespace llvm {
class Module;
}

namespace kcall::codegen {

struct Job {
  absl::Span<const kernel::Kernel> kernels;
  const Target& target;
  bool fast_math;
};

struct Backend {
  std::string triple;
  std::string cpu;
  std::string features;
  Blob::Format format;
  // Fills an empty module with the kernels and whatever they call.
  absl::Status (*emit)(const Job& job, llvm::Module& module);
};

Backend HostBackend(const Target& target);
Backend NvptxBackend(const Target& target);
Backend SpirvBackend();

}  // namespace kcall::codegen

#endif  // KCALL_COMPILER_CODEGEN_BACKEND_H_
