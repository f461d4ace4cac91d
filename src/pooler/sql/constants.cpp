#include "pooler/sql/constants.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "pooler/config/text.h"
#include "pooler/sql/string_expressions.h"
#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace sql_tokens;

constexpr std::size_t kLongestConstant = 2 * kMaxNameLength + 1;  // a custom setting's name
constexpr int kMostConstantTokens = 64;

bool ends_expression(const Token& token) {
  return !token || token.is(',') || token.is(')') || token.is(';');
}

// A string may be run as SQL, or give a function's name to some.
bool may_name(const Token& string, std::string_view function) {
  const std::string text = text::to_lower(unquote(string));
  const std::string name = text::to_lower(function);
  const auto joins = [&](std::size_t at) {
    return at < text.size() && (absl::ascii_isalnum(text[at]) || text[at] == '_');
  };
  for (auto at = text.find(name); at != std::string::npos; at = text.find(name, at + 1)) {
    if (!joins(at - 1) && !joins(at + name.size())) return true;
  }
  return name.find_first_of("'\"") != std::string::npos;
}

NamedValue read_argument(SqlLexer rest) {
  NamedValue argument;
  SqlLexer ahead = rest;
  const Token name = ahead.next();
  const Token first = ahead.next();
  const Token second = ahead.next();
  if (is_name(name) && ((first.is('=') && second.is('>')) || (first.is(':') && second.is('=')))) {
    argument.name = identifier(name);
    rest = ahead;
  }
  ahead = rest;
  const bool is_true = ahead.next().is("true") && ends_expression(ahead.next());
  argument.value = is_true ? "true" : constant_text(rest);
  return argument;
}

}  // namespace

bool is_text_type(const Token& token) { return is_any_of(token, {"text", "varchar"}); }

std::optional<std::string> as_constant(std::string_view value, std::uint32_t type) {
  using namespace type_oid;
  if (type == kBool && (value == "t" || value == "true" || value == "\1")) return "true";
  const bool is_text =
      type == kText || type == kVarchar || (type == kName && value.size() <= kMaxNameLength);
  const bool is_plain =
      value.size() <= kLongestConstant && std::ranges::all_of(value, absl::ascii_isprint);
  return is_text && is_plain ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<std::string> constant_text(SqlLexer rest) {
  const Token first = rest.next();
  SqlLexer ahead = rest;
  Token before;
  int depth = 0;
  int count = 0;
  for (Token token = first; token && (depth > 0 || !ends_expression(token));
       before = std::exchange(token, ahead.next())) {
    const bool builds = token.is('|') || token.is(':') || token.is(',') || token.is(')') ||
                        is_any_of(token, {"format", "concat"}) ||
                        (token.is('(') && is_any_of(before, {"format", "concat"})) ||
                        (before.is(':') && is_text_type(token));
    const bool is_short_string =
        is_string(token) && token.text.size() <= 2 * kLongestConstant && is_spelt_plainly(token);
    if ((!builds && !is_short_string) || ++count > kMostConstantTokens) return std::nullopt;
    depth += static_cast<int>(token.is('(')) - static_cast<int>(token.is(')'));
  }
  std::size_t budget = 4 * kLongestConstant;
  std::string value = StringExpressions(budget).read(first, rest);
  if (budget == 0 || value.size() > kLongestConstant || value.contains('%')) return std::nullopt;
  return value;
}

ArgumentList read_arguments(SqlLexer rest) {
  ArgumentList arguments;
  if (const Token first = SqlLexer(rest).next(); !first || first.is(')')) return arguments;
  arguments.push_back(read_argument(rest));
  for (int depth = 0; depth >= 0;) {
    const Token token = rest.next();
    if (!token) break;
    depth += static_cast<int>(token.is('(') || token.is('[')) -
             static_cast<int>(token.is(')') || token.is(']'));
    if (depth == 0 && token.is(',')) arguments.push_back(read_argument(rest));
  }
  return arguments;
}

std::optional<std::vector<ArgumentList>> calls_of(std::string_view function, std::string_view sql) {
  constexpr std::size_t kMost = 64;
  std::vector<ArgumentList> calls;
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    if (is_string(token) && may_name(token, function)) return std::nullopt;
    if (!is_name(token) || identifier(token) != function) continue;
    if (!lexer.next().is('(') || calls.size() == kMost) return std::nullopt;
    calls.push_back(read_arguments(lexer));
  }
  return calls.empty() ? std::nullopt : std::optional(std::move(calls));
}

}  // namespace cistern
