#include "compiler/import/text_screen.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/import/limits.h"
#include "compiler/ir/graph.h"
#include "support/status.h"

namespace kcall {
namespace {

// Aliases nest more deeply than brackets: a location holds a Python stack.
constexpr int kMaxAliasDepth = 5 * kMaxNesting;
constexpr int64_t kMaxAliasUses = 1 << 16;
// MLIR takes quadratic time over a number, and memory for every bit of a type.
constexpr size_t kMaxDigits = 400;
constexpr int kMaxIntegerBits = 128;

struct OtherFormat {
  absl::string_view start;
  absl::string_view what;
};

constexpr absl::string_view kHlo =
    "XLA's HLO text, which is not StableHLO; in JAX, print the function with "
    "jax.jit(f).lower(...).as_text(), without compiling it or naming a dialect";
constexpr absl::string_view kLlvm =
    "LLVM IR, but kcall reads StableHLO; in JAX, print the function with "
    "jax.jit(f).lower(...).as_text()";
constexpr absl::string_view kUtf16 = "UTF-16 text; save it as UTF-8";
constexpr absl::string_view kJaxpr =
    "a jaxpr, but kcall reads StableHLO; in JAX, print the function with "
    "jax.jit(f).lower(...).as_text()";

constexpr OtherFormat kOtherFormats[] = {
    {"HloModule", kHlo},
    {"ENTRY ", kHlo},
    {"; ModuleID", kLlvm},
    {"source_filename", kLlvm},
    {"target datalayout", kLlvm},
    {"target triple", kLlvm},
    {"define ", kLlvm},
    {"BC\xC0\xDE", kLlvm},
    {"{ lambda", kJaxpr},
    {"\xFF\xFE", kUtf16},
    {"\xFE\xFF", kUtf16},
    {"\177ELF", "compiled code, but kcall compiles StableHLO"},
    {"\x93NUMPY", "a NumPy array, but kcall compiles StableHLO"},
};

absl::Status CheckFormat(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  for (const OtherFormat& format : kOtherFormats) {
    if (absl::StartsWith(text, format.start)) {
      return InvalidArgument("this is ", format.what);
    }
  }
  if (text.find('\0') == text.npos) return absl::OkStatus();
  if (absl::StrContains(text, "ML\xEFR")) {
    return InvalidArgument(
        "this holds StableHLO inside another format; from a jax.export.Exported"
        ", save mlir_module_serialized or mlir_module(), not serialize()");
  }
  return InvalidArgument("this is neither StableHLO text nor its bytecode");
}

bool IsNameCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '.';
}

// The element count of the type in `> : tensor<2x3xi1>`, if it holds bools.
std::optional<int64_t> CountBools(absl::string_view text) {
  for (absl::string_view token : {">", ":", "tensor<"}) {
    text = absl::StripLeadingAsciiWhitespace(text);
    if (!absl::ConsumePrefix(&text, token)) return std::nullopt;
  }
  text = text.substr(0, text.find('>'));
  if (!absl::ConsumeSuffix(&text, "xi1")) return std::nullopt;
  int64_t count = 1;
  for (absl::string_view digits : absl::StrSplit(text, 'x')) {
    int64_t dim = 0;
    if (!absl::SimpleAtoi(digits, &dim) ||
        __builtin_mul_overflow(count, dim, &count)) {
      return std::nullopt;
    }
  }
  return count;
}

// Walks the tokens once, as MLIR's lexer will.
class Screen {
 public:
  explicit Screen(std::string& text) : text_(text) {}

  absl::Status Run() {
    while (next_ < text_.size()) {
      start_ = next_;
      KCALL_RETURN_IF_ERROR(Step());
    }
    return absl::OkStatus();
  }

  size_t position() const { return start_; }

 private:
  // What an alias comes to once the aliases in it are expanded.
  struct Extent {
    int depth = 0;
    int64_t uses = 0;
  };

  absl::Status Step() {
    const char c = text_[next_++];
    if (c == '"') {
      SkipString();
      if (open_.empty()) defining_.clear();  // An op in generic form.
    } else if (c == '/' && text_[next_] == '/') {
      SkipLine();
    } else if (c == '-' && text_[next_] == '>') {
      ++next_;
    } else if (c == '(' || c == '[' || c == '{' || c == '<') {
      return Open(c);
    } else if (c == ')' || c == ']' || c == '}' || c == '>') {
      if (!open_.empty() && (c == '>') == (open_.back() == '<')) {
        open_.pop_back();
      }
    } else if (c == '#' || c == '!') {
      return StepAlias();
    } else if (c == '%') {
      return StepValue();
    } else if (c == '@' || c == '^') {
      ReadName(/*dashes=*/c != '@');
    } else if (absl::ascii_isdigit(c)) {
      return StepNumber();
    } else if (IsNameCharacter(c)) {
      const absl::string_view word = ReadName(/*dashes=*/false);
      if (open_.empty() && (word == "module" || word == "func.func")) {
        defining_.clear();
      }
      return word == "array" ? StepArray() : CheckWord(word);
    }
    return absl::OkStatus();
  }

  absl::string_view Token() const {
    return absl::string_view(text_).substr(start_, next_ - start_);
  }

  absl::string_view ReadName(bool dashes) {
    while (IsNameCharacter(text_[next_]) || (dashes && text_[next_] == '-')) {
      ++next_;
    }
    return Token();
  }

  absl::Status Open(char bracket) {
    open_ += bracket;
    if (open_.size() <= kMaxNesting) return Grow({1, 0});
    return InvalidArgument("brackets nest more than ", kMaxNesting, " deep");
  }

  // A run of digits, and the `x` after a dimension.
  absl::Status StepNumber() {
    while (absl::ascii_isxdigit(text_[next_])) ++next_;
    if (Token().size() > kMaxDigits) {
      return InvalidArgument("a number has more than ", kMaxDigits, " digits");
    }
    if (text_[next_] == 'x') ++next_;
    return absl::OkStatus();
  }

  // For %name#N, MLIR makes room for N results before it looks for them.
  absl::Status StepValue() {
    const absl::string_view name = ReadName(/*dashes=*/true);
    SkipBlanks();
    if (text_[next_] != '#') return absl::OkStatus();
    const size_t digits = ++next_ - start_;
    uint32_t number = 0;
    if (!absl::SimpleAtoi(ReadName(/*dashes=*/true).substr(digits), &number)) {
      return InvalidArgument("expected the number of a result");
    }
    uint32_t& highest = highest_results_[name];
    results_ += std::max(highest, number) - highest;
    highest = std::max(highest, number);
    if (results_ <= text_.size()) return absl::OkStatus();
    return InvalidArgument(name, " has no result ", number);
  }

  // MLIR 22 crashes on an array of index, which an alias could hide.
  absl::Status StepArray() {
    SkipBlanks();
    if (text_[next_] != '<') return absl::OkStatus();
    KCALL_RETURN_IF_ERROR(Open(text_[next_++]));
    SkipBlanks();
    if (text_[next_] != '!' && text_.compare(next_, 5, "index") != 0) {
      return absl::OkStatus();
    }
    return InvalidArgument("an array must name an integer or float type");
  }

  static absl::Status CheckWord(absl::string_view word) {
    // Affine expressions recurse with no brackets.
    if (word == "affine_map" || word == "affine_set") {
      return InvalidArgument(word, " is not part of StableHLO");
    }
    if (word.size() > kMaxDigits * 10) {
      return InvalidArgument("a word is ", word.size(), " characters long");
    }
    absl::string_view digits = word;
    int64_t bits = 0;
    if ((absl::ConsumePrefix(&digits, "i") ||
         absl::ConsumePrefix(&digits, "ui") ||
         absl::ConsumePrefix(&digits, "si")) &&
        absl::SimpleAtoi(digits, &bits) && bits > kMaxIntegerBits) {
      return Unimplemented("unsupported type: ", word);
    }
    return absl::OkStatus();
  }

  absl::Status StepAlias() {
    const std::string name(ReadName(/*dashes=*/true));
    SkipBlanks();
    if (open_.empty() && text_[next_] == '=') {
      defining_ = name;
      aliases_[name] = {};
      return absl::OkStatus();
    }
    const auto used = aliases_.find(name);
    if (used == aliases_.end()) return absl::OkStatus();
    return Grow({used->second.depth, used->second.uses + 1});
  }

  // Counts `part`, at the present depth, towards the alias being defined.
  absl::Status Grow(Extent part) {
    if (defining_.empty()) return absl::OkStatus();
    Extent& extent = aliases_[defining_];
    extent.depth = std::max<int>(extent.depth, open_.size() + part.depth);
    extent.uses += part.uses;
    if (extent.depth <= kMaxAliasDepth && extent.uses <= kMaxAliasUses) {
      return absl::OkStatus();
    }
    return InvalidArgument("alias ", defining_, " expands too far");
  }

  void SkipLine() {
    next_ = std::min(text_.find_first_of("\r\n", next_), text_.size());
  }

  void SkipBlanks() {
    for (;;) {
      while (absl::ascii_isspace(text_[next_])) ++next_;
      if (text_.compare(next_, 2, "//") != 0) return;
      SkipLine();
    }
  }

  void SkipString() {
    while (next_ < text_.size() && text_[next_] != '"') {
      next_ += text_[next_] == '\\' ? 2 : 1;
    }
    next_ = std::min(next_ + 1, text_.size());
    PackBools();
  }

  // JAX writes a large bool constant with one byte for each element, where
  // MLIR 22 expects one bit.
  void PackBools() {
    absl::string_view hex = Token();
    if (!absl::ConsumePrefix(&hex, "\"0x") ||
        !absl::ConsumeSuffix(&hex, "\"")) {
      return;
    }
    const auto count = CountBools(absl::string_view(text_).substr(next_, 1000));
    if (!count || *count < 2 || hex.size() % 2 != 0 ||
        hex.size() / 2 != *count ||
        !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
      return;
    }
    std::string bits((*count + 7) / 8, 0);
    for (int64_t i = 0; i < *count; ++i) {
      if (hex.substr(2 * i, 2) != "00") bits[i / 8] |= 1 << i % 8;
    }
    std::string packed = "\"0x" + absl::BytesToHexString(bits) + "\"";
    packed.resize(Token().size(), ' ');
    text_.replace(start_, packed.size(), packed);
  }

  std::string& text_;
  size_t start_ = 0;
  size_t next_ = 0;
  std::string open_;
  absl::flat_hash_map<std::string, Extent> aliases_;
  std::string defining_;
  absl::flat_hash_map<std::string, uint32_t> highest_results_;
  uint64_t results_ = 0;
};

}  // namespace

absl::StatusOr<std::string> ScreenText(absl::string_view source,
                                       const std::string& file_name) {
  absl::ConsumePrefix(&source, "\xEF\xBB\xBF");
  std::string text(source);
  Screen screen(text);
  absl::Status status = CheckFormat(source);
  if (status.ok()) status = screen.Run();
  if (status.ok()) return text;
  const absl::string_view before = source.substr(0, screen.position());
  const Location location{
      file_name, static_cast<int>(std::ranges::count(before, '\n') + 1),
      static_cast<int>(before.size() - before.rfind('\n'))};
  return AtLocation(&location, status);
}

}  // namespace kcall
