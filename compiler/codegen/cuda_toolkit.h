// Finds the two parts of CUDA that compiling needs, and runs ptxas.

#ifndef KCALL_COMPILER_CODEGEN_CUDA_TOOLKIT_H_
#define KCALL_COMPILER_CODEGEN_CUDA_TOOLKIT_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kcall {

// Where a toolkit may be, in order: CUDA_HOME, beside the ptxas on PATH, conda
// and pip installs, and the usual system folders. Some are glob patterns.
std::vector<std::string> CudaRoots();

// The errors list where they looked.
absl::StatusOr<std::string> FindPtxas(
    const std::vector<std::string>& roots = CudaRoots());
absl::StatusOr<std::string> FindLibdevice(
    const std::vector<std::string>& roots = CudaRoots());

// Changes when ptxas or libdevice does.
std::string ToolkitIdentity();

struct Assembled {
  struct Usage {
    uint32_t registers = 0;
    uint32_t static_shared_bytes = 0;
  };

  std::string cubin;
  std::map<std::string, Usage> kernels;
};

absl::StatusOr<Assembled> RunPtxas(absl::string_view ptx,
                                   const std::string& target);

}  // namespace kcall

#endif  // KCALL_COMPILER_CODEGEN_CUDA_TOOLKIT_H_
