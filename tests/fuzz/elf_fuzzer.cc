// Feeds the ELF readers: the check of a cubin, and the linker of CPU objects.
// Nothing that is linked is run.

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

#include "runtime/artifact/elf_file.h"
#include "runtime/cpu/object_loader.h"
#include "runtime/cuda/image.h"

namespace kcall {
namespace {

void RequireWithin(absl::string_view part, absl::string_view file) {
  if (!part.empty() &&
      (part.begin() < file.begin() || part.end() > file.end())) {
    std::abort();
  }
}

// The linker knows the relocations of both architectures, whichever is the
// host's, so each object is offered as one for each.
void Link(std::string file, const ElfFile& elf) {
  for (uint16_t machine : {EM_X86_64, EM_AARCH64}) {
    std::memcpy(&file[offsetof(Elf64_Ehdr, e_machine)], &machine,
                sizeof machine);
    const auto object = LoadedObject::Load(file);
    if (!object.ok() || elf.symbols.empty()) continue;
    (*object)->Function(std::string(elf.symbols.back().name)).IgnoreError();
  }
}

void Fuzz(absl::string_view file) {
  cuda::CheckImage(file).IgnoreError();
  const absl::StatusOr<ElfFile> elf = ElfFile::Parse(file);
  if (!elf.ok()) return;
  for (const ElfFile::Section& section : elf->sections) {
    RequireWithin(section.name, file);
    RequireWithin(section.contents, file);
  }
  for (const ElfFile::Symbol& symbol : elf->symbols) {
    RequireWithin(symbol.name, file);
  }
  RequireWithin(elf->SymbolContents("kcall_artifact").value_or(""), file);
  Link(std::string(file), *elf);
}

}  // namespace
}  // namespace kcall

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  kcall::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
