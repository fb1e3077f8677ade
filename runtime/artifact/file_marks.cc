#include "runtime/artifact/file_marks.h"

#include "absl/strings/match.h"
#include "runtime/artifact/elf_file.h"
#include "runtime/artifact/encoding.h"
#include "runtime/artifact/spirv_module.h"

namespace kcall {

bool ResemblesArtifactFile(absl::string_view file) {
  return HasArtifactMagic(file) || ElfFile::HasMagic(file) ||
         SpirvModule::HasMagic(file) || absl::StrContains(file, kPtxArrayStart);
}

}  // namespace kcall
