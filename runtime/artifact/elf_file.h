// Reads 64-bit little-endian ELF files, cubins and CPU objects alike, from
// memory that is neither trusted nor aligned.

#ifndef KCALL_RUNTIME_ARTIFACT_ELF_FILE_H_
#define KCALL_RUNTIME_ARTIFACT_ELF_FILE_H_

#include <elf.h>

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kcall {

// All views point into the bytes that were parsed.
struct ElfFile {
  struct Section {
    Elf64_Shdr header;
    absl::string_view name;
    absl::string_view contents;  // Empty if it takes no room in the file.
  };

  struct Symbol {
    Elf64_Sym header;
    absl::string_view name;
  };

  static bool HasMagic(absl::string_view bytes);

  // Checks that every table, section, segment and name lies within `bytes`.
  static absl::StatusOr<ElfFile> Parse(absl::string_view bytes);

  // The entries of an SHT_RELA section.
  static std::vector<Elf64_Rela> Relocations(const Section& section);

  // The bytes that a defined symbol covers.
  absl::StatusOr<absl::string_view> SymbolContents(
      absl::string_view name) const;

  Elf64_Ehdr header;
  std::vector<Section> sections;
  std::vector<Symbol> symbols;
};

}  // namespace kcall

#endif  // KCALL_RUNTIME_ARTIFACT_ELF_FILE_H_
