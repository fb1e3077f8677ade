// As much of the ZIP format as NumPy's .npz files use.

#ifndef KCALL_TOOLS_NUMPY_ZIP_H_
#define KCALL_TOOLS_NUMPY_ZIP_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kcall {

struct ZipMember {
  std::string name;
  std::string contents;
};

bool IsZip(absl::string_view file);

// Reads stored and deflated members of any size, in the archive's order.
absl::StatusOr<std::vector<ZipMember>> ParseZip(absl::string_view file);

// Stores them uncompressed. The same members give the same bytes.
std::string FormatZip(const std::vector<ZipMember>& members);

}  // namespace kcall

#endif  // KCALL_TOOLS_NUMPY_ZIP_H_
