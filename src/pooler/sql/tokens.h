#pragma once

#include <algorithm>
#include <string>

#include "common/sql_lexer.h"

// What the lexer's tokens stand for.

namespace cistern::sql_tokens {

inline bool is_name(const Token& token) {
  return token.kind == TokenKind::Word || token.kind == TokenKind::QuotedName;
}
inline bool is_string(const Token& token) {
  return token.kind == TokenKind::String || token.kind == TokenKind::DollarString;
}
inline bool is_any_of(const Token& token, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return token.is(word); });
}

// A quoted name as the word that it holds, and any other token as it is.
inline Token without_quotes(const Token& token) {
  const bool is_quoted = token.kind == TokenKind::QuotedName && token.text.size() > 2;
  return is_quoted ? Token{TokenKind::Word, token.text.substr(1, token.text.size() - 2)} : token;
}

// The contents of a string or a quoted name. Escapes are undone as far as finding keywords needs.
std::string unquote(const Token& token);

// Text as a string in which a backslash is no escape.
std::string in_single_quotes(std::string_view text);

// Whether unquote() gives exactly what the server reads: no escapes, and no continuation line.
bool is_spelt_plainly(const Token& token);

// A name as PostgreSQL keeps it: folded unless quoted, and cut to length.
std::string identifier(const Token& token);

}  // namespace cistern::sql_tokens
