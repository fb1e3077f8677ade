#include "tests/sim/ptx/lexer.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "tests/sim/error.h"

namespace kcall::sim {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

bool IsWordCharacter(char c) {
  const char lower = static_cast<char>(c | 0x20);
  return IsDigit(c) || (lower >= 'a' && lower <= 'z') || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

size_t WordLength(std::string_view text) {
  const bool maybe_decimal = IsDigit(text[0]);
  size_t length = 0;
  while (length < text.size()) {
    const char c = text[length];
    if (IsWordCharacter(c)) {
      ++length;
    } else if (text.substr(length, 2) == "::") {
      length += 2;
    } else if (maybe_decimal && (c == '-' || c == '+') &&
               (text[length - 1] | 0x20) == 'e' &&
               text.substr(0, length).find('.') != text.npos) {
      ++length;  // The sign of an exponent.
    } else {
      break;
    }
  }
  return length;
}

size_t LengthThrough(std::string_view text, size_t from, std::string_view end,
                     uint32_t line) {
  const size_t found = text.find(end, from);
  if (found == text.npos) Reject(line, "missing " + Quoted(end));
  return found + end.size();
}

template <typename T, typename... Base>
T ParseNumber(const Token& token, std::string_view digits, Base... base) {
  T value = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, value, base...);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    Reject(token.line, "bad number " + Quoted(token.text));
  }
  return value;
}

Literal ParseLiteral(const Token& token) {
  std::string_view text = token.text;
  if (text.ends_with('U')) text.remove_suffix(1);
  const auto integer = [&](size_t prefix, int base) {
    return ParseNumber<uint64_t>(token, text.substr(prefix), base);
  };
  if (text.find('.') != text.npos) {
    return {Literal::kF64,
            std::bit_cast<uint64_t>(ParseNumber<double>(token, text))};
  }
  if (text.size() < 2 || text[0] != '0') return {.bits = integer(0, 10)};
  switch (text[1] | 0x20) {
    case 'f':
      return {Literal::kF32, integer(2, 16)};
    case 'd':
      return {Literal::kF64, integer(2, 16)};
    case 'x':
      return {.bits = integer(2, 16)};
    case 'b':
      return {.bits = integer(2, 2)};
    default:
      return {.bits = integer(1, 8)};
  }
}

}  // namespace

std::vector<Token> Tokenize(std::string_view text) {
  std::vector<Token> tokens;
  tokens.reserve(text.size() / 4);
  uint32_t line = 1;
  while (!text.empty()) {
    const char c = text[0];
    size_t length = 1;
    if (c == '\n') {
      ++line;
    } else if (IsWordCharacter(c)) {
      length = WordLength(text);
      tokens.push_back({IsDigit(c) ? Token::kNumber : Token::kWord, line,
                        text.substr(0, length)});
    } else if (text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (text.starts_with("/*")) {
      length = LengthThrough(text, 2, "*/", line);
      line += std::count(text.begin(), text.begin() + length, '\n');
    } else if (c == '"') {
      length = LengthThrough(text, 1, "\"", line);
      tokens.push_back({Token::kString, line, text.substr(0, length)});
    } else if (c != ' ' && c != '\t' && c != '\r') {
      tokens.push_back({Token::kPunctuation, line, text.substr(0, 1)});
    }
    text.remove_prefix(length);
  }
  tokens.push_back({Token::kEnd, line, "end of text"});
  return tokens;
}

void Reject(uint32_t line, const std::string& message) {
  Fail(CUDA_ERROR_INVALID_PTX, Format("PTX line %u: ", line) + message);
}

std::string Quoted(std::string_view text) {
  return std::string("'").append(text).append("'");
}

const Token& Cursor::Next() {
  if (Peek().kind == Token::kEnd) Unexpected("more");
  return *position_++;
}

bool Cursor::Accept(std::string_view text) {
  if (!At(text)) return false;
  ++position_;
  return true;
}

void Cursor::Expect(std::string_view text) {
  if (!Accept(text)) Unexpected(Quoted(text));
}

std::string_view Cursor::ExpectWord() {
  if (Peek().kind != Token::kWord) Unexpected("a name");
  return Next().text;
}

Literal Cursor::ExpectLiteral() {
  const bool negative = Accept("-");
  if (Peek().kind != Token::kNumber) Unexpected("a number");
  Literal literal = ParseLiteral(Next());
  if (negative && literal.kind == Literal::kInteger) {
    literal.bits = -literal.bits;
  } else if (negative) {
    literal.bits ^= uint64_t{1} << (literal.kind == Literal::kF32 ? 31 : 63);
  }
  return literal;
}

uint64_t Cursor::ExpectInteger() {
  const uint32_t line = Peek().line;
  const Literal literal = ExpectLiteral();
  if (literal.kind != Literal::kInteger) Reject(line, "expected an integer");
  return literal.bits;
}

void Cursor::SkipLine() {
  const uint32_t line = Peek().line;
  while (Peek().kind != Token::kEnd && Peek().line == line) ++position_;
}

void Cursor::SkipPast(std::string_view text) {
  while (!Accept(text)) Next();
}

void Cursor::SkipBraces() {
  Expect("{");
  for (int depth = 1; depth > 0; Next()) depth += At("{") - At("}");
}

void Cursor::Unexpected(std::string_view wanted) const {
  Reject(Peek().line, std::string("expected ").append(wanted) + ", found " +
                          Quoted(Peek().text));
}

}  // namespace kcall::sim
