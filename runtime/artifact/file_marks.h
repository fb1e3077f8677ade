// How each kind of artifact file is recognised.

#ifndef KCALL_RUNTIME_ARTIFACT_FILE_MARKS_H_
#define KCALL_RUNTIME_ARTIFACT_FILE_MARKS_H_

#include "absl/strings/string_view.h"

namespace kcall {

// PTX has no magic number, so a .ptx file is known by this declaration.
inline constexpr absl::string_view kPtxArrayStart =
    "\n.visible .global .align 8 .b8 kcall_artifact[";

// Whether it has the mark of a .kx, a .cubin, a .ptx or a .spv, however damaged
// the rest is.
bool ResemblesArtifactFile(absl::string_view file);

}  // namespace kcall

#endif  // KCALL_RUNTIME_ARTIFACT_FILE_MARKS_H_
