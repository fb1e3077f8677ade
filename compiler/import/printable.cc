#include "compiler/import/printable.h"

#include "absl/strings/ascii.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

namespace kcall {

std::string Printable(absl::string_view text, size_t max_bytes) {
  std::string printable;
  size_t next = 0;
  while (next < text.size() && next < max_bytes) {
    const auto* bytes = reinterpret_cast<const llvm::UTF8*>(text.data());
    const size_t length =
        llvm::getUTF8SequenceSize(bytes + next, bytes + text.size());
    if (length == 0 || absl::ascii_iscntrl(text[next])) {
      printable += "\\" + llvm::toHex(bytes[next++]);
    } else {
      printable.append(&text[next], length);
      next += length;
    }
  }
  if (next < text.size()) printable += "...";
  return printable;
}

absl::Status ErrorAt(const Location& location, const absl::Status& status) {
  constexpr size_t kMaxMessageBytes = 4000;
  if (status.ok()) return status;
  return AtLocation(&location, {status.code(),
                                Printable(status.message(), kMaxMessageBytes)});
}

}  // namespace kcall
