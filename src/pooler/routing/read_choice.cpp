#include "pooler/routing/read_choice.h"

#include <fmt/format.h>

#include "pooler/config/values.h"
#include "pooler/session/intake.h"
#include "pooler/sql/tokens.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

constexpr std::string_view kRouteSetting = "cistern.route";
constexpr std::string_view kConsistencySetting = "cistern.read_consistency";

template <typename Enum>
std::optional<Enum> choice_in(std::string_view value, Enum safest) {
  if (value.empty()) return std::nullopt;
  return values::parse_keyword<Enum>(value).value_or(safest);
}

// In `name=value`, `name: value`, or sqlcommenter's `name='value'`.
std::string_view value_in_comment(std::string_view comment, std::string_view name) {
  const std::size_t at = comment.find(name);
  if (at == std::string_view::npos) return {};
  comment.remove_prefix(at + name.size());
  comment.remove_prefix(std::min(comment.find_first_not_of(" =:'"), comment.size()));
  return comment.substr(0, comment.find_first_of(" ,'*\r\n"));
}

template <typename Enum>
std::optional<Refusal> check_value(std::string_view name, const Token& token) {
  const std::string value =
      sql_tokens::is_string(token) ? sql_tokens::unquote(token) : sql_tokens::identifier(token);
  if (token.is("default") || value.empty() || values::parse_keyword<Enum>(value))
    return std::nullopt;
  return Refusal{
      "22023", fmt::format("invalid value for parameter \"{}\": \"{}\"; available values: {}", name,
                           value, fmt::join(keywords_of(Enum{}), ", "))};
}

std::optional<Refusal> check_choice(std::string_view sql) {
  SqlLexer lexer(sql);
  if (!lexer.next().is("set")) return std::nullopt;
  Token word = lexer.next();
  if (word.is("session")) word = lexer.next();
  if (!word.is("cistern") || !lexer.next().is('.')) return std::nullopt;
  const Token name = lexer.next();
  lexer.next();
  const Token value = lexer.next();
  if (!sql_tokens::is_name(value) && !sql_tokens::is_string(value)) return std::nullopt;
  if (name.is("route")) return check_value<ReadRoute>(kRouteSetting, value);
  return name.is("read_consistency") ? check_value<ReadConsistency>(kConsistencySetting, value)
                                     : std::nullopt;
}

}  // namespace

void read_comments(std::string_view sql, bool standard_strings, std::optional<ReadRoute>& route,
                   std::optional<ReadConsistency>& consistency) {
  if (!sql.contains("cistern.")) return;
  SqlLexer lexer(sql, standard_strings);
  for (const char* from = sql.begin(); from != sql.end();) {
    const Token token = lexer.next();
    const std::string_view gap(from, token ? token.text.begin() : sql.end());
    from = token ? token.text.end() : sql.end();
    if (const auto found = route_named(value_in_comment(gap, kRouteSetting))) {
      if (route != ReadRoute::Writer) route = found;
    }
    if (const auto found = consistency_named(value_in_comment(gap, kConsistencySetting)))
      consistency = std::min(consistency.value_or(*found), *found);
  }
}

std::optional<ReadRoute> route_named(std::string_view value) {
  return choice_in(value, ReadRoute::Writer);
}

std::optional<ReadConsistency> consistency_named(std::string_view value) {
  return choice_in(value, ReadConsistency::Strong);
}

std::optional<ReadRoute> route_set_by(const ClientSession& client) {
  return route_named(client.settings.find(kRouteSetting).value_or(""));
}

std::optional<ReadConsistency> consistency_set_by(const ClientSession& client) {
  return consistency_named(client.settings.find(kConsistencySetting).value_or(""));
}

bool refuse_bad_choice(ClientSession& client, std::string_view bytes, const SessionRules& rules,
                       Buffer& to_client) {
  const Message request = *peek_message(bytes);
  if (request.type != frontend::kQuery && request.type != frontend::kParse) return false;
  Reader reader(request.body());
  if (request.type == frontend::kParse) reader.text();
  const auto error = check_choice(reader.text());
  if (error) fail_first_request(client, bytes, rules, *error, to_client);
  return error.has_value();
}

}  // namespace cistern
