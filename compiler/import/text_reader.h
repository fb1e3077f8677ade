// Reads StableHLO text, pretty or generic, with MLIR's parser.

#ifndef KCALL_COMPILER_IMPORT_TEXT_READER_H_
#define KCALL_COMPILER_IMPORT_TEXT_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/import/syntax.h"

namespace kcall {

// Gives the ops at the top of the file.
absl::StatusOr<syntax::Block> ReadText(absl::string_view source,
                                       const std::string& file_name);

}  // namespace kcall

#endif  // KCALL_COMPILER_IMPORT_TEXT_READER_H_
