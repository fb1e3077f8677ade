// A module's strings are any bytes, of any length. What the importer passes on
// to a signature, a dump or an error is one short line of UTF-8.

#ifndef KCALL_COMPILER_IMPORT_PRINTABLE_H_
#define KCALL_COMPILER_IMPORT_PRINTABLE_H_

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "compiler/import/limits.h"
#include "compiler/ir/graph.h"

namespace kcall {

// Spells control characters and invalid UTF-8 as MLIR does, \0A, and puts "..."
// for whatever follows the first `max_bytes`.
std::string Printable(absl::string_view text, size_t max_bytes = kMaxNameBytes);

// As AtLocation, for a message that may quote the module.
absl::Status ErrorAt(const Location& location, const absl::Status& status);

}  // namespace kcall

#endif  // KCALL_COMPILER_IMPORT_PRINTABLE_H_
