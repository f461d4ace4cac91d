#include "pooler/sql/reading.h"

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using Names = std::initializer_list<std::string_view>;

bool has_prefix(std::string_view name, std::string_view prefix) {
  return Token{TokenKind::Word, name.substr(0, prefix.size())}.is(prefix);
}

bool has_any_prefix(std::string_view name, Names prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return has_prefix(name, prefix); });
}

bool is_any(const Token& word, Names words) {
  return std::ranges::any_of(words, [&](auto each) { return word.is(each); });
}

// Any other function of this family may change something.
effect::Flags effects_of_pg_call(std::string_view name) {
  if (has_prefix(name, "pg_sleep")) return effect::kWaits;
  if (has_any_prefix(name, {"pg_typeof", "pg_size_", "pg_column_size", "pg_input_", "pg_has_role"}))
    return 0;
  const bool only_looks = has_any_prefix(name, {"pg_get_", "pg_is_", "pg_stat_get_", "pg_last_",
                                                "pg_current_", "pg_backend_pid", "pg_postmaster_",
                                                "pg_conf_", "pg_encoding_", "pg_blocking_"}) ||
                          name.ends_with("_size") || name.ends_with("_is_visible");
  return effect::kHostBound | (only_looks ? 0 : effect::kWrites);
}

// `arguments` reads on from after the parenthesis.
bool names_a_setting_of_the_session(SqlLexer arguments) {
  const Token first = arguments.next();
  const Token after = arguments.next();
  if (!sql_tokens::is_string(first) || !(after.is(')') || after.is(',') || after.is(':')))
    return false;
  const std::string name = text::to_lower(sql_tokens::unquote(first));
  return is_custom_setting(name) || name == "application_name" || name == "role" ||
         std::ranges::count(kAnswerSettings, name) > 0;
}

// The commands that give rows can also follow RETURN QUERY, FOR … IN, and a cursor's FOR or IS.
effect::Flags effects_of_row_source(const Token& verb, const Token& next) {
  if (!sql_tokens::is_name(next) && !next.is('(')) return 0;
  if (verb.is("call")) return effect::kWrites;
  return is_any(verb, {"show", "explain"}) ? effect::kHostBound : 0;
}

// In PL/pgSQL most verbs are also good names for a variable.
effect::Flags effects_of_verb(const Token& previous, const Token& verb, const Token& next) {
  // A cursor lasts as long as a local setting, and cannot follow its transaction to another host.
  constexpr effect::Flags kOpensCursor = effect::kSetsLocally;
  if (verb.is("cursor") && is_any(next, {"for", "with", "without"})) return kOpensCursor;
  if (is_any(previous, {"query", "in", "for", "is"})) return effects_of_row_source(verb, next);
  const bool opens =
      !previous || previous.is(';') || is_any(previous, {"begin", "then", "else", "loop"});
  if (!opens || next.is(':') || next.is('=')) return 0;
  if (verb.is("show") || verb.is("explain")) return effect::kHostBound;
  if (verb.is("open")) return kOpensCursor;
  if (verb.is("set") || verb.is("reset")) return effect::kSetsLocally;
  const bool writes =
      is_any(verb, {"alter",   "analyze", "analyse",  "call",     "checkpoint", "cluster",
                    "comment", "commit",  "copy",     "create",   "do",         "drop",
                    "grant",   "import",  "lock",     "notify",   "reassign",   "refresh",
                    "reindex", "revoke",  "rollback", "security", "truncate",   "vacuum"});
  return writes ? effect::kWrites : 0;
}

bool writes_or_locks(const Token& previous, const Token& word, bool is_body) {
  switch (word.text.size()) {
    case 4: return word.is("into") && !is_body;
    case 5: return word.is("merge") || (word.is("share") && is_any(previous, {"for", "key"}));
    case 6: return is_any(word, {"insert", "update", "delete"});
    default: return false;
  }
}

}  // namespace

effect::Flags reading_effects_of_call(std::string_view name) {
  using namespace effect;
  if (has_prefix(name, "pg_")) return effects_of_pg_call(name);
  const Token word{TokenKind::Word, name};
  if (word.is("set_config")) return kSetsLocally;
  // Those that make XML read whatever their argument names.
  if (has_any_prefix(name, {"lo_", "brin_", "gin_clean", "binary_upgrade_", "cursor_to_",
                            "query_to_xml", "table_to_xml", "schema_to_xml", "database_to_xml"}) ||
      is_any(word, {"loread", "lowrite", "nextval", "setval"})) {
    return kWrites;
  }
  const bool of_host = has_any_prefix(name, {"txid_", "inet_server_", "inet_client_"}) ||
                       is_any(word, {"version", "current_query", "mxid_age"});
  return of_host ? kHostBound : 0;
}

effect::Flags reading_effects(std::string_view sql, bool standard_strings, bool is_body) {
  effect::Flags flags = 0;
  SqlLexer rest(sql, standard_strings);
  Token previous;
  bool in_catalog = false;  // the name is qualified by pg_catalog
  for (Token token = rest.next(), next; token; previous = std::exchange(token, next)) {
    next = rest.next();
    if (!sql_tokens::is_name(token)) continue;
    std::string_view name = token.text;
    if (token.kind == TokenKind::QuotedName) {
      if (!name.starts_with('"')) return effect::kWrites;  // U&"…" can spell anything
      name = name.substr(1, name.size() - 2);
    }
    const bool is_relation =
        std::exchange(in_catalog, next.is('.') && has_prefix(name, "pg_catalog"));
    if (next.is('.')) continue;
    if (next.is('(')) {
      flags |= reading_effects_of_call(name);
      if (Token{TokenKind::Word, name}.is("current_setting") &&
          !names_a_setting_of_the_session(rest))
        flags |= effect::kHostBound;
    } else if (previous.is('.') && !is_relation) {
      // `x.f` may be f(x).
      if (has_any_prefix(name, {"pg_", "lo_unlink", "nextval", "current_setting"}))
        flags |= effect::kWrites;
    } else if (has_prefix(name, "pg_")) {
      flags |= effect::kHostBound;
    }
    if (previous.is('.')) continue;
    if (writes_or_locks(previous, token, is_body)) flags |= effect::kWrites;
    if (is_body) flags |= effects_of_verb(previous, token, next);
  }
  return flags;
}

}  // namespace cistern
