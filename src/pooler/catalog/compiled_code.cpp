#include "pooler/catalog/compiled_code.h"

#include <algorithm>
#include <array>

#include "pooler/config/text.h"
#include "pooler/sql/editor.h"
#include "pooler/sql/tokens.h"

namespace cistern {

bool declares_type(std::string_view body, const std::vector<std::string_view>& names) {
  using sql_tokens::identifier;
  const SqlEditor tokens(body, {});
  bool declaring = false;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    declaring = tokens[at].is("declare") || (declaring && !tokens[at].is("begin"));
    if (!declaring || !(tokens[at].is("declare") || tokens[at].is(';'))) continue;
    if (tokens[at + 1].is("begin")) continue;
    const std::size_t type = at + (tokens[at + 2].is("constant") ? 3 : 2);
    if (!sql_tokens::is_name(tokens[type])) continue;
    std::string declared = identifier(tokens[type]);
    if (tokens[type + 1].is('.')) {
      if (!tokens[type + 3].is('%') || !tokens[type + 4].is("type")) continue;
      declared += '.' + identifier(tokens[type + 2]);
    }
    if (std::ranges::count(names, declared) > 0) return true;
  }
  return false;
}

bool has_time_constant(std::string_view body) {
  constexpr auto kConstants =
      std::to_array<std::string_view>({"'now'", "'today'", "'tomorrow'", "'yesterday'"});
  for (SqlLexer lexer(body); const Token token = lexer.next();) {
    const auto is_it = [&](auto each) { return text::equal_ignoring_case(token.text, each); };
    if (token.kind == TokenKind::String && std::ranges::any_of(kConstants, is_it)) return true;
  }
  return false;
}

bool calls_varying_function(std::string_view body) {
  using sql_tokens::is_any_of;
  Token before;
  for (SqlLexer lexer(body); const Token token = lexer.next();) {
    if (is_any_of(token, {"current_date", "current_time", "current_timestamp", "localtime",
                          "localtimestamp"})) {
      return true;
    }
    if (token.is('(') &&
        is_any_of(before, {"now", "clock_timestamp", "statement_timestamp", "transaction_timestamp",
                           "timeofday", "age", "random", "gen_random_uuid", "nextval", "currval",
                           "lastval", "txid_current", "pg_current_xact_id", "current_query"})) {
      return true;
    }
    before = token;
  }
  return false;
}

}  // namespace cistern
