// The framing of a SPIR-V module, read from memory that is neither trusted nor
// aligned, and a place in it for text that drivers ignore.

#ifndef KCALL_RUNTIME_ARTIFACT_SPIRV_MODULE_H_
#define KCALL_RUNTIME_ARTIFACT_SPIRV_MODULE_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kcall {

// The views point into the bytes that were parsed.
struct SpirvModule {
  static bool HasMagic(absl::string_view bytes);

  // Checks that the instructions end where the bytes do, and that the last
  // function is whole.
  static absl::StatusOr<SpirvModule> Parse(absl::string_view bytes);

  // OpSourceExtension instructions that hold `text`, which has no NUL.
  static std::string EncodeNotes(absl::string_view text);
  std::string NoteText() const;

  // The module in three parts. With no notes, this is where they belong.
  absl::string_view before;
  absl::string_view notes;
  absl::string_view after;
  bool uses_f64 = false;
};

}  // namespace kcall

#endif  // KCALL_RUNTIME_ARTIFACT_SPIRV_MODULE_H_
