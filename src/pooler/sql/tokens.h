#pragma once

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

// The contents of a string or a quoted name. Escapes are undone as far as finding keywords needs.
std::string unquote(const Token& token);

// Whether unquote() gives exactly what the server reads: no escapes, and no continuation line.
bool is_spelt_plainly(const Token& token);

// A name as PostgreSQL keeps it: folded unless quoted, and cut to length.
std::string identifier(const Token& token);

}  // namespace cistern::sql_tokens
