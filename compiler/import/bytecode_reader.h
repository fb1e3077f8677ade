// Reads the portable bytecode that jax.export and PJRT write: StableHLO's ops
// in their versioned dialect, VHLO.

#ifndef KCALL_COMPILER_IMPORT_BYTECODE_READER_H_
#define KCALL_COMPILER_IMPORT_BYTECODE_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/import/syntax.h"

namespace kcall {

bool IsBytecode(absl::string_view source);

// Gives the ops at the top of the file. Bytecode has no lines, so an op's line
// is 1 and its column is its offset in the file.
absl::StatusOr<syntax::Block> ReadBytecode(absl::string_view source,
                                           const std::string& file_name);

}  // namespace kcall

#endif  // KCALL_COMPILER_IMPORT_BYTECODE_READER_H_
