// What the importer's tests share.

#ifndef KCALL_TESTS_COMPILER_IMPORT_FIXTURE_H_
#define KCALL_TESTS_COMPILER_IMPORT_FIXTURE_H_

#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "compiler/import/import.h"
#include "compiler/ir/verify.h"

namespace kcall {

// Throws unless `source` gives a valid graph.
inline Module Imported(absl::string_view source,
                       const std::string& entry = "") {
  absl::StatusOr<Module> module = Import(source, {"op.mlir", entry});
  const absl::Status status =
      module.ok() ? Verify(module->graph) : module.status();
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return *std::move(module);
}

// Empty if `source` is accepted.
inline std::string Refusal(absl::string_view source,
                           const std::string& entry = "") {
  return std::string(Import(source, {"op.mlir", entry}).status().message());
}

// Such as "f32[b,2] i32[]".
inline std::string Types(const std::vector<Port>& ports) {
  return absl::StrJoin(ports, " ", [](std::string* out, const Port& port) {
    *out += port.type.ToString();
  });
}

}  // namespace kcall

#endif  // KCALL_TESTS_COMPILER_IMPORT_FIXTURE_H_
