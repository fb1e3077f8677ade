// Turns PTX into machine code, with NVIDIA's assembler in a child process.

#ifndef KCALL_COMPILER_CODEGEN_PTXAS_H_
#define KCALL_COMPILER_CODEGEN_PTXAS_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kcall {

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

#endif  // KCALL_COMPILER_CODEGEN_PTXAS_H_
