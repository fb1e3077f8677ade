// Recognises the files that people give in place of StableHLO text.

#ifndef KCALL_COMPILER_IMPORT_OTHER_FORMATS_H_
#define KCALL_COMPILER_IMPORT_OTHER_FORMATS_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace kcall {

// Says what `text` is and what to do, if it cannot be MLIR's text.
absl::Status RefuseOtherFormats(absl::string_view text);

}  // namespace kcall

#endif  // KCALL_COMPILER_IMPORT_OTHER_FORMATS_H_
