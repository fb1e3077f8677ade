#include "compiler/codegen/digest.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

namespace kcall {

std::string Digest(std::initializer_list<absl::string_view> parts) {
  llvm::BLAKE3 hash;
  for (absl::string_view part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(llvm::StringRef(part.data(), part.size()));
  }
  return llvm::toHex(hash.final<kDigestLength / 2>(), /*LowerCase=*/true);
}

}  // namespace kcall
