// Whole files in and out, with errors that name the path and the cause.

#ifndef KCALL_SUPPORT_FILE_H_
#define KCALL_SUPPORT_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kcall {

// Reads pipes too. A missing file is kNotFound.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// Readers see the old file or the new one, never a part, and a failure leaves
// the old one alone. A link is followed; a pipe or a device is written to.
absl::Status WriteFileAtomically(const std::string& path,
                                 absl::string_view contents);

}  // namespace kcall

#endif  // KCALL_SUPPORT_FILE_H_
