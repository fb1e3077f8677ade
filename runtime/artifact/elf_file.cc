#include "runtime/artifact/elf_file.h"

#include <cstring>

#include "absl/strings/match.h"
#include "support/status.h"

namespace kcall {
namespace {

// NVIDIA's sections for shared, local and zeroed global memory have types of
// their own, but like SHT_NOBITS they have a size and no bytes.
bool TakesNoRoom(const Elf64_Ehdr& file, const Elf64_Shdr& section) {
  constexpr uint32_t kGlobal = SHT_LOPROC + 7, kLocal = SHT_LOPROC + 9,
                     kShared = SHT_LOPROC + 10, kReserved = SHT_LOPROC + 21;
  const uint32_t type = section.sh_type;
  return type == SHT_NULL || type == SHT_NOBITS ||
         (file.e_machine == EM_CUDA && (type == kGlobal || type == kLocal ||
                                        type == kShared || type == kReserved));
}

absl::Status Damaged(absl::string_view why) {
  return InvalidArgument("the ELF file is truncated or damaged: ", why);
}

absl::StatusOr<absl::string_view> Slice(absl::string_view bytes,
                                        uint64_t offset, uint64_t size,
                                        absl::string_view what) {
  if (size == 0) return absl::string_view();
  if (offset > bytes.size() || size > bytes.size() - offset) {
    return Damaged(absl::StrCat(what, " is out of bounds"));
  }
  return bytes.substr(offset, size);
}

template <typename T>
std::vector<T> CopyTable(absl::string_view bytes) {
  std::vector<T> table(bytes.size() / sizeof(T));
  if (!table.empty()) {
    std::memcpy(table.data(), bytes.data(), table.size() * sizeof(T));
  }
  return table;
}

template <typename T>
absl::StatusOr<std::vector<T>> ReadHeaders(absl::string_view bytes,
                                           uint64_t offset, uint16_t count,
                                           uint16_t entry_size) {
  if (count != 0 && entry_size != sizeof(T)) {
    return Damaged("a header has the wrong size");
  }
  KCALL_ASSIGN_OR_RETURN(
      absl::string_view table,
      Slice(bytes, offset, count * sizeof(T), "a table of headers"));
  return CopyTable<T>(table);
}

absl::StatusOr<absl::string_view> ReadName(const ElfFile& file, uint32_t table,
                                           uint32_t offset) {
  if (table >= file.sections.size()) return Damaged("no string table");
  const absl::string_view strings = file.sections[table].contents;
  const size_t end = strings.find('\0', offset);
  if (end == absl::string_view::npos) return Damaged("a name has no end");
  return strings.substr(offset, end - offset);
}

absl::Status CheckSegments(absl::string_view bytes, const Elf64_Ehdr& header) {
  KCALL_ASSIGN_OR_RETURN(
      const std::vector<Elf64_Phdr> segments,
      ReadHeaders<Elf64_Phdr>(bytes, header.e_phoff, header.e_phnum,
                              header.e_phentsize));
  for (const Elf64_Phdr& segment : segments) {
    KCALL_RETURN_IF_ERROR(
        Slice(bytes, segment.p_offset, segment.p_filesz, "a segment").status());
  }
  return absl::OkStatus();
}

absl::Status ReadSections(absl::string_view bytes, ElfFile& file) {
  const Elf64_Ehdr& header = file.header;
  KCALL_ASSIGN_OR_RETURN(
      const std::vector<Elf64_Shdr> headers,
      ReadHeaders<Elf64_Shdr>(bytes, header.e_shoff, header.e_shnum,
                              header.e_shentsize));
  for (const Elf64_Shdr& section : headers) {
    const uint64_t size = TakesNoRoom(header, section) ? 0 : section.sh_size;
    KCALL_ASSIGN_OR_RETURN(absl::string_view contents,
                           Slice(bytes, section.sh_offset, size, "a section"));
    file.sections.push_back({.header = section, .contents = contents});
  }
  for (ElfFile::Section& section : file.sections) {
    KCALL_ASSIGN_OR_RETURN(section.name, ReadName(file, header.e_shstrndx,
                                                  section.header.sh_name));
  }
  return absl::OkStatus();
}

absl::Status ReadSymbols(ElfFile& file) {
  for (const ElfFile::Section& section : file.sections) {
    if (section.header.sh_type != SHT_SYMTAB) continue;
    for (const Elf64_Sym& symbol : CopyTable<Elf64_Sym>(section.contents)) {
      KCALL_ASSIGN_OR_RETURN(
          absl::string_view name,
          ReadName(file, section.header.sh_link, symbol.st_name));
      file.symbols.push_back({symbol, name});
    }
    break;  // ELF allows only one.
  }
  return absl::OkStatus();
}

}  // namespace

bool ElfFile::HasMagic(absl::string_view bytes) {
  return absl::StartsWith(bytes, ELFMAG);
}

absl::StatusOr<ElfFile> ElfFile::Parse(absl::string_view bytes) {
  ElfFile file;
  if (!HasMagic(bytes) || bytes.size() < sizeof file.header) {
    return Damaged("it has no header");
  }
  std::memcpy(&file.header, bytes.data(), sizeof file.header);
  if (file.header.e_ident[EI_CLASS] != ELFCLASS64 ||
      file.header.e_ident[EI_DATA] != ELFDATA2LSB) {
    return Damaged("it is not 64-bit and little-endian");
  }
  KCALL_RETURN_IF_ERROR(CheckSegments(bytes, file.header));
  KCALL_RETURN_IF_ERROR(ReadSections(bytes, file));
  KCALL_RETURN_IF_ERROR(ReadSymbols(file));
  return file;
}

std::vector<Elf64_Rela> ElfFile::Relocations(const Section& section) {
  return CopyTable<Elf64_Rela>(section.contents);
}

absl::StatusOr<absl::string_view> ElfFile::SymbolContents(
    absl::string_view name) const {
  for (const auto& [symbol, symbol_name] : symbols) {
    if (symbol_name != name || symbol.st_shndx >= sections.size()) continue;
    const Section& section = sections[symbol.st_shndx];
    return Slice(section.contents, symbol.st_value - section.header.sh_addr,
                 symbol.st_size, "a symbol");
  }
  return absl::NotFoundError(absl::StrCat("no symbol named ", name));
}

}  // namespace kcall
