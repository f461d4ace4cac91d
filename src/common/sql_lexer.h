#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace cistern {

enum class TokenKind : std::uint8_t {
  End,
  Word,          // a keyword or an unquoted identifier
  QuotedName,    // "name" or U&"name"
  String,        // 'text', with any prefix (E, B, X, N, U&) and any continuation lines
  DollarString,  // $tag$text$tag$
  Number,
  Parameter,  // $1
  Symbol,     // one character of punctuation or of an operator
};

// A token borrows from the text given to the lexer, and includes its quotes and prefix.
struct Token {
  TokenKind kind = TokenKind::End;
  std::string_view text;

  // Whether this is the unquoted word `lower`, in any letter case.
  bool is(std::string_view lower) const {
    return text.size() == lower.size() && kind == TokenKind::Word && spells(lower);
  }
  bool is(char symbol) const { return kind == TokenKind::Symbol && text[0] == symbol; }
  explicit operator bool() const { return kind != TokenKind::End; }

 private:
  bool spells(std::string_view lower) const;
};

// Splits SQL into tokens by PostgreSQL's rules, skipping white space and comments. It never
// allocates and never fails: an unterminated quote or comment runs to the end of the text.
class SqlLexer {
 public:
  // `standard_strings` is the session's standard_conforming_strings.
  explicit SqlLexer(std::string_view sql, bool standard_strings = true)
      : sql_(sql), standard_strings_(standard_strings) {}

  Token next();

 private:
  char peek(std::size_t ahead = 0) const {
    return pos_ + ahead < sql_.size() ? sql_[pos_ + ahead] : '\0';
  }
  TokenKind scan();
  TokenKind scan_word();
  TokenKind scan_dollar();
  void skip_blanks();
  void skip_block_comment();
  void skip_number();
  void skip_quoted(char quote, bool backslashes);
  void skip_string(bool backslashes);

  std::string_view sql_;
  std::size_t pos_ = 0;
  bool standard_strings_;
};

}  // namespace cistern
