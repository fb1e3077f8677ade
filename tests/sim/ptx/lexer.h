// Splits PTX into tokens, and walks over them.

#ifndef KCALL_TESTS_SIM_PTX_LEXER_H_
#define KCALL_TESTS_SIM_PTX_LEXER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kcall::sim {

// A word keeps its dots, so `ld.global.f32`, `%tid.x` and `.reg` are one each.
struct Token {
  enum Kind : uint8_t { kWord, kNumber, kString, kPunctuation, kEnd };
  Kind kind;
  uint32_t line;
  std::string_view text;
};

// The last token is kEnd. Tokens point into `text`.
std::vector<Token> Tokenize(std::string_view text);

[[noreturn]] void Reject(uint32_t line, const std::string& message);

std::string Quoted(std::string_view text);

struct Literal {
  enum Kind : uint8_t { kInteger, kF32, kF64 };
  Kind kind = kInteger;
  uint64_t bits = 0;
};

class Cursor {
 public:
  explicit Cursor(const Token* position) : position_(position) {}

  const Token* position() const { return position_; }
  const Token& Peek() const { return *position_; }
  bool At(std::string_view text) const { return position_->text == text; }
  bool AtLiteral() const { return Peek().kind == Token::kNumber || At("-"); }
  bool AtDirective() const { return Peek().text.starts_with('.'); }

  const Token& Next();
  bool Accept(std::string_view text);
  void Expect(std::string_view text);
  std::string_view ExpectWord();
  Literal ExpectLiteral();
  uint64_t ExpectInteger();

  void SkipLine();
  void SkipPast(std::string_view text);
  void SkipBraces();

  [[noreturn]] void Unexpected(std::string_view wanted) const;

 private:
  const Token* position_;
};

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_PTX_LEXER_H_
