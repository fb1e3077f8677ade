// Prepares text for MLIR's parser, which recurses without limit, knows nothing
// of other formats and disagrees with JAX about how bools are written.

#ifndef KCALL_COMPILER_IMPORT_TEXT_SCREEN_H_
#define KCALL_COMPILER_IMPORT_TEXT_SCREEN_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kcall {

// Gives text that is safe to parse, with its lines and columns unchanged.
absl::StatusOr<std::string> ScreenText(absl::string_view source,
                                       const std::string& file_name);

}  // namespace kcall

#endif  // KCALL_COMPILER_IMPORT_TEXT_SCREEN_H_
