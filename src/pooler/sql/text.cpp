#include "pooler/sql/text.h"

#include <fmt/core.h>

#include <utility>

#include "pooler/sql/tokens.h"

namespace cistern {

using namespace sql_tokens;

std::string_view prepared_body(std::string_view sql, std::string_view name, bool standard_strings) {
  std::string_view body = sql;
  bool taken = false;  // while it is, another PREPARE of the name fails
  SqlLexer lexer(sql, standard_strings);
  for (Token token = lexer.next(); token; token = lexer.next()) {
    bool wanted = false;
    if (token.is("prepare")) {
      token = lexer.next();
      wanted = is_name(token) && identifier(token) == name && !std::exchange(taken, true);
    } else if (token.is("deallocate")) {
      token = lexer.next();
      if (token.is("prepare")) token = lexer.next();
      if (token.is("all") || (is_name(token) && identifier(token) == name)) taken = false;
    }
    const char* start = nullptr;
    for (; token && !token.is(';'); token = lexer.next()) {
      if (start != nullptr) body = {start, token.text.end()};
      if (wanted && start == nullptr && token.is("as")) start = token.text.end();
    }
  }
  return body;
}

std::string dollar_quote(std::string_view text) {
  std::string tag = "$c$";
  while ((std::string(text) + '$').contains(tag)) tag.insert(1, "c");
  return tag + std::string(text) + tag;
}

std::string quote_literal(std::string_view text) {
  std::string quoted = "E'";
  for (const unsigned char c : text) {
    if (c < ' ' || c > '~') {
      quoted += fmt::format("\\x{:02x}", c);
    } else {
      quoted.append(c == '\'' || c == '\\' ? 2 : 1, static_cast<char>(c));
    }
  }
  return quoted + '\'';
}

std::string quote_identifier(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace cistern
