#include "pooler/session/short_read.h"

#include <algorithm>

#include "common/sql_lexer.h"
#include "common/sql_shape.h"
#include "pooler/session/rewrites.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

constexpr std::size_t kLongestShortRead = 8 << 10;

// What may stand before a parenthesis: keywords, type names, and built-in functions that only read.
// Any other function may write.
constexpr std::string_view kHarmlessCalls[] = {"abs",
                                               "all",
                                               "and",
                                               "any",
                                               "array",
                                               "array_agg",
                                               "as",
                                               "avg",
                                               "between",
                                               "bool_and",
                                               "bool_or",
                                               "by",
                                               "case",
                                               "cast",
                                               "ceil",
                                               "char",
                                               "coalesce",
                                               "concat",
                                               "count",
                                               "current_setting",
                                               "date_trunc",
                                               "decimal",
                                               "distinct",
                                               "else",
                                               "except",
                                               "exists",
                                               "extract",
                                               "filter",
                                               "floor",
                                               "from",
                                               "generate_series",
                                               "greatest",
                                               "having",
                                               "ilike",
                                               "in",
                                               "intersect",
                                               "join",
                                               "json_agg",
                                               "json_build_object",
                                               "jsonb_agg",
                                               "jsonb_build_object",
                                               "lateral",
                                               "least",
                                               "length",
                                               "like",
                                               "limit",
                                               "lower",
                                               "max",
                                               "min",
                                               "not",
                                               "now",
                                               "nullif",
                                               "numeric",
                                               "offset",
                                               "on",
                                               "or",
                                               "over",
                                               "pg_backend_pid",
                                               "rank",
                                               "repeat",
                                               "round",
                                               "row",
                                               "row_number",
                                               "row_to_json",
                                               "select",
                                               "some",
                                               "string_agg",
                                               "substring",
                                               "sum",
                                               "then",
                                               "timestamp",
                                               "to_char",
                                               "to_json",
                                               "to_jsonb",
                                               "trim",
                                               "union",
                                               "unnest",
                                               "upper",
                                               "using",
                                               "values",
                                               "varchar",
                                               "when",
                                               "where"};

bool is_harmless_call(const Token& name) {
  return std::ranges::any_of(kHarmlessCalls, [&](std::string_view each) { return name.is(each); });
}

bool writes_or_locks(const Token& word) {
  switch (word.text.size()) {
    case 3: return word.is("for");
    case 4: return word.is("into");
    case 6: return word.is("update") || word.is("delete");
    default: return false;
  }
}

// Whether a name may be a view of the session, or a function that changes it. No parenthesis need
// follow: `n.nextval` is nextval(n).
bool may_touch_session(Token name) {
  if (name.kind == TokenKind::QuotedName) {
    if (!name.text.starts_with('"')) return true;  // U&"…" can spell anything
    name = {TokenKind::Word, name.text.substr(1, name.text.size() - 2)};
  }
  if (Token{TokenKind::Word, name.text.substr(0, 3)}.is("pg_")) return !is_harmless_call(name);
  return name.is("nextval") || name.is("currval") || name.is("setseed");
}

// Takes the Describe, Execute and Sync that run the unnamed portal to its end.
bool take_execution(std::string_view& rest) {
  using namespace std::literals;
  constexpr std::string_view kDescribePortal = "D\0\0\0\6P\0"sv;
  constexpr std::string_view kExecuteAndSync = "E\0\0\0\11\0\0\0\0\0S\0\0\0\4"sv;
  if (rest.starts_with(kDescribePortal)) rest.remove_prefix(kDescribePortal.size());
  if (!rest.starts_with(kExecuteAndSync)) return false;
  rest.remove_prefix(kExecuteAndSync.size());
  return true;
}

}  // namespace

bool ShortRead::is_plain(const SqlEffects& effects, const Knowledge& knowledge,
                         const ClientSession& client) const {
  const auto is_set = [&](const Fact& fact) { return client.settings.find(fact.text).has_value(); };
  return (effects.flags & ~(effect::kReadsSession | effect::kNamesProcess)) == 0 &&
         !(effects.has(effect::kNamesProcess) && is_lone_call(sql)) &&
         std::ranges::all_of(effects.facts, is_set) && knowledge.is_plain(effects.mentions);
}

std::optional<std::uint64_t> fingerprint_read_only(std::string_view sql) {
  // What a backslash means depends on a setting.
  if (sql.size() > kLongestShortRead || sql.contains('\\')) return std::nullopt;
  SqlLexer lexer(sql);
  Token token = lexer.next();
  if (!token.is("select") && !token.is("with")) return std::nullopt;
  Token previous;
  bool qualified = false;
  for (; token && !token.is(';'); token = lexer.next()) {
    const bool follows_name = sql_tokens::is_name(previous);
    if (token.is('(') && follows_name && (qualified || !is_harmless_call(previous))) {
      return std::nullopt;
    }
    if (token.is('.') && !follows_name) return std::nullopt;  // `(x).f` may be f(x)
    if (sql_tokens::is_name(token) && (writes_or_locks(token) || may_touch_session(token))) {
      return std::nullopt;
    }
    qualified = previous.is('.');
    previous = token;
  }
  return lexer.next() ? std::nullopt : std::optional(fingerprint_sql(sql));
}

std::optional<ShortRead> find_short_read(const ClientSession& client, std::string_view bytes) {
  bytes = bytes.substr(0, kLongestShortRead);
  std::string_view rest = bytes;
  auto message = take_message(rest);
  if (!message || !client.channels.empty()) return std::nullopt;
  // To its server a pipeline is another client, after which this one's currval would be gone.
  if (client.wants_server != 0 || !client.rare().opening.empty()) return std::nullopt;
  if (!client.rare().libraries.empty() || !client.rare().temp_tables.empty()) return std::nullopt;
  ShortRead read;
  std::string_view& sql = read.sql;
  Reader reader(message->body());
  if (message->type == frontend::kQuery) {
    sql = reader.text();
    if (!reader.ok() || !reader.rest().empty()) return std::nullopt;
  } else {
    const bool parses = message->type == frontend::kParse;
    if (parses) {
      const bool unnamed = reader.text().empty();
      sql = reader.text();
      reader.bytes(4 * std::size_t{reader.u16()});
      if (!unnamed || !reader.ok() || !reader.rest().empty()) return std::nullopt;
      message = take_message(rest);
    }
    if (!message || message->type != frontend::kBind || !take_execution(rest)) return std::nullopt;
    Reader bind(message->body());
    const bool unnamed_portal = bind.text().empty();
    const std::string_view name = bind.text();
    if (!bind.ok() || !unnamed_portal || name.empty() != parses) return std::nullopt;
    if (!parses) {
      const auto found = client.statements.find(absl::string_view(name.data(), name.size()));
      if (found == client.statements.end() || !found->second->shape.known()) return std::nullopt;
      read.statement = &found->second;
      read.bind_fields = bind.rest();
      sql = sql_of(*found->second->definition);
    }
  }
  const auto fingerprint = fingerprint_read_only(sql);
  if (!fingerprint) return std::nullopt;
  read.fingerprint = *fingerprint;
  read.bytes = bytes.substr(0, bytes.size() - rest.size());
  return read;
}

void note_short_read(ClientSession& client, std::string_view request, std::string_view replies) {
  const Message first = *peek_message(request);
  if (first.type == frontend::kBind) return;
  client.unnamed.clear();
  if (first.type != frontend::kParse) return;
  auto reply = take_message(replies);
  while (reply && reply->type == backend::kNotice) reply = take_message(replies);
  if (reply && reply->type == backend::kParseComplete) client.unnamed = first.body().substr(1);
}

}  // namespace cistern
