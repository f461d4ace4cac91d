#include "common/sql_lexer.h"

#include <algorithm>
#include <array>

namespace cistern {
namespace {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
constexpr char fold(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
constexpr bool starts_word(char c) {
  return (fold(c) >= 'a' && fold(c) <= 'z') || c == '_' || static_cast<unsigned char>(c) >= 0x80;
}

constexpr auto kInWord = [] {
  std::array<bool, 256> table{};
  for (std::size_t byte = 0; byte < table.size(); ++byte) {
    const auto c = static_cast<char>(byte);
    table[byte] = starts_word(c) || is_digit(c) || c == '$';
  }
  return table;
}();

}  // namespace

bool Token::spells(std::string_view lower) const {
  return std::equal(lower.begin(), lower.end(), text.begin(),
                    [](char a, char b) { return a == fold(b); });
}

Token SqlLexer::next() {
  skip_blanks();
  if (pos_ >= sql_.size()) return {};
  const std::size_t start = pos_;
  const TokenKind kind = scan();
  pos_ = std::min(pos_, sql_.size());
  return {kind, sql_.substr(start, pos_ - start)};
}

TokenKind SqlLexer::scan() {
  const char c = peek();
  if (starts_word(c)) return scan_word();
  if (is_digit(c) || (c == '.' && is_digit(peek(1)))) {
    skip_number();
    return TokenKind::Number;
  }
  if (c == '\'') {
    skip_string(!standard_strings_);
    return TokenKind::String;
  }
  if (c == '"') {
    skip_quoted('"', false);
    return TokenKind::QuotedName;
  }
  if (c == '$') return scan_dollar();
  ++pos_;
  return TokenKind::Symbol;
}

TokenKind SqlLexer::scan_word() {
  const char first = fold(peek());
  if (peek(1) == '\'' && (first == 'e' || first == 'b' || first == 'x' || first == 'n')) {
    ++pos_;
    skip_string(first == 'e' || (first == 'n' && !standard_strings_));
    return TokenKind::String;
  }
  if (first == 'u' && peek(1) == '&' && (peek(2) == '\'' || peek(2) == '"')) {
    pos_ += 2;
    if (peek() == '"') {
      skip_quoted('"', false);
      return TokenKind::QuotedName;
    }
    skip_string(false);
    return TokenKind::String;
  }
  std::size_t end = pos_ + 1;
  while (end < sql_.size() && kInWord[static_cast<unsigned char>(sql_[end])]) ++end;
  pos_ = end;
  return TokenKind::Word;
}

TokenKind SqlLexer::scan_dollar() {
  if (is_digit(peek(1))) {
    ++pos_;
    while (is_digit(peek())) ++pos_;
    return TokenKind::Parameter;
  }
  std::size_t length = 1;
  while (starts_word(peek(length)) || is_digit(peek(length))) ++length;
  if (peek(length) != '$') {
    ++pos_;
    return TokenKind::Symbol;
  }
  const std::string_view tag = sql_.substr(pos_, length + 1);
  const std::size_t close = sql_.find(tag, pos_ + tag.size());
  pos_ = close == std::string_view::npos ? sql_.size() : close + tag.size();
  return TokenKind::DollarString;
}

void SqlLexer::skip_blanks() {
  while (pos_ < sql_.size()) {
    if (is_blank(peek())) {
      ++pos_;
    } else if (peek() == '-' && peek(1) == '-') {
      pos_ = std::min(sql_.find_first_of("\r\n", pos_), sql_.size());
    } else if (peek() == '/' && peek(1) == '*') {
      skip_block_comment();
    } else {
      return;
    }
  }
}

void SqlLexer::skip_block_comment() {
  int depth = 0;
  do {
    if (peek() == '/' && peek(1) == '*') {
      ++depth;
      pos_ += 2;
    } else if (peek() == '*' && peek(1) == '/') {
      --depth;
      pos_ += 2;
    } else {
      ++pos_;
    }
  } while (depth > 0 && pos_ < sql_.size());
}

void SqlLexer::skip_number() {
  const auto skip_digits = [this] {
    while (is_digit(peek()) || (peek() == '_' && is_digit(peek(1)))) ++pos_;
  };
  const char radix = fold(peek(1));
  if (peek() == '0' && (radix == 'x' || radix == 'o' || radix == 'b')) {
    while (starts_word(peek()) || is_digit(peek())) ++pos_;
    return;
  }
  skip_digits();
  if (peek() == '.' && peek(1) != '.') {
    ++pos_;
    skip_digits();
  }
  const std::size_t sign = peek(1) == '+' || peek(1) == '-' ? 1 : 0;
  if (fold(peek()) == 'e' && is_digit(peek(1 + sign))) {
    pos_ += 1 + sign;
    skip_digits();
  }
}

void SqlLexer::skip_quoted(char quote, bool backslashes) {
  ++pos_;
  while (pos_ < sql_.size()) {
    const char c = sql_[pos_++];
    if (c == quote && peek() != quote) return;
    if (c == quote || (backslashes && c == '\\')) ++pos_;
  }
}

// Two strings with a newline between them are one, and the second keeps the first's escape rules.
void SqlLexer::skip_string(bool backslashes) {
  while (true) {
    skip_quoted('\'', backslashes);
    const std::size_t end = std::min(pos_, sql_.size());
    skip_blanks();
    const std::string_view gap = sql_.substr(end, std::min(pos_, sql_.size()) - end);
    if (peek() != '\'' || gap.find_first_of("\r\n") == std::string_view::npos) {
      pos_ = end;
      return;
    }
  }
}

}  // namespace cistern
