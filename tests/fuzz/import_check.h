// What must hold of the importer for any bytes at all.

#ifndef KCALL_TESTS_FUZZ_IMPORT_CHECK_H_
#define KCALL_TESTS_FUZZ_IMPORT_CHECK_H_

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/match.h"
#include "compiler/import/import.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/canonicalize.h"

namespace kcall {

inline void Demand(bool holds, const char* what, const absl::Status& status) {
  if (holds) return;
  std::fprintf(stderr, "%s: %s\n", what, status.ToString().c_str());
  std::abort();
}

// A refusal is the user's error, in one line with its place, and perhaps a
// note.
inline void CheckRefusal(const absl::Status& status) {
  Demand(absl::IsInvalidArgument(status) || absl::IsUnimplemented(status),
         "not a user's error", status);
  const absl::string_view message = status.message();
  Demand(absl::StartsWith(message, "op.mlir:") &&
             absl::StrContains(message, ": error: ") &&
             !absl::StrContains(message, '\0') &&
             std::ranges::count(message, '\n') <= 1,
         "a malformed message", status);
}

inline void CheckValid(const Module& module, const char* what) {
  const absl::Status status = Verify(module.graph);
  Demand(status.ok(), what, status);
}

// Canonicalises too, so that what the importer lets through cannot break the
// next stage.
inline void CheckImport(absl::string_view source) {
  absl::StatusOr<Module> module = Import(source, {"op.mlir"});
  if (!module.ok()) return CheckRefusal(module.status());
  CheckValid(*module, "invalid once imported");
  const absl::Status status = Canonicalize(*module, {});
  if (!status.ok()) return CheckRefusal(status);
  CheckValid(*module, "invalid once canonical");
}

}  // namespace kcall

#endif  // KCALL_TESTS_FUZZ_IMPORT_CHECK_H_
