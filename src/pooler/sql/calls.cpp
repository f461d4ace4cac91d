#include "pooler/sql/calls.h"

#include <absl/strings/ascii.h>

#include <utility>

#include "pooler/config/text.h"
#include "pooler/sql/editor.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace sql_tokens;

// Each call's arguments are read again, so this keeps the work linear.
constexpr std::size_t kMostOpenCalls = 32;

// Whether a name that this follows is a word of a sentence, or stands before a path.
bool continues_as_prose(std::string_view rest) {
  const std::size_t next = rest.find_first_not_of(' ');
  if (next == 0 || next == std::string_view::npos) return false;
  return absl::ascii_isalnum(rest[next]) ||
         (rest[next] == '/' && !rest.substr(next).starts_with("/*"));
}

// A string may be run as SQL, or give a function's name to some.
bool may_name(const Token& string, std::string_view function) {
  const std::string text = text::to_lower(unquote(string));
  const std::string name = text::to_lower(function);
  const auto joins = [&](std::size_t at) {
    return at < text.size() && (absl::ascii_isalnum(text[at]) || text[at] == '_');
  };
  for (auto at = text.find(name); at != std::string::npos; at = text.find(name, at + 1)) {
    const std::size_t end = at + name.size();
    if (!joins(at - 1) && !joins(end) && !continues_as_prose(std::string_view(text).substr(end)))
      return true;
  }
  return name.find_first_of("'\"") != std::string::npos;
}

// `rest` reads on from after the first argument of nullif or coalesce.
bool is_paired_with_empty(SqlLexer rest) {
  return rest.next().is(',') && constant_text(rest) == "";
}

void find_calls(std::string_view sql, absl::FunctionRef<bool(std::string_view)> is_wanted,
                bool enters_strings, std::vector<FunctionCall>& found) {
  struct Parenthesis {
    Token name;
    SqlLexer arguments;
    bool is_compared;
  };
  std::vector<Parenthesis> open;
  bool is_compared = false;  // only a name has come since nullif or coalesce began
  Token last;
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    const Token before = std::exchange(last, token);
    if (token.is('(')) {
      open.push_back({before, lexer, is_compared});
    } else if (token.is(')') && !open.empty()) {
      const Parenthesis& call = open.back();
      std::string name = is_name(call.name) ? identifier(call.name) : "";
      if (!name.empty() && open.size() <= kMostOpenCalls && is_wanted(name)) {
        found.push_back({std::move(name), read_arguments(call.arguments),
                         call.is_compared && is_paired_with_empty(lexer)});
      }
      open.pop_back();
    } else if (enters_strings && is_string(token) &&
               is_any_of(before, {"do", "plpgsql", "execute"})) {
      find_calls(unquote(token), is_wanted, false, found);
    }
    is_compared = token.is('(') ? is_any_of(before, {"nullif", "coalesce"})
                                : is_compared && (is_name(token) || token.is('.'));
  }
}

}  // namespace

std::vector<FunctionCall> calls_in(std::string_view sql,
                                   absl::FunctionRef<bool(std::string_view)> is_wanted) {
  std::vector<FunctionCall> found;
  find_calls(sql, is_wanted, true, found);
  return found;
}

std::optional<std::vector<ArgumentList>> calls_of(std::string_view function, std::string_view sql,
                                                  bool runs_strings) {
  constexpr std::size_t kMost = 64;
  std::vector<ArgumentList> calls;
  Token last;
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    const Token before = std::exchange(last, token);
    runs_strings |= before.is("do") && (is_string(token) || token.is("language"));
    if (runs_strings && is_string(token) && may_name(token, function)) return std::nullopt;
    if (!is_name(token) || identifier(token) != function) continue;
    if (!is_spelt_plainly(token) || calls.size() == kMost) return std::nullopt;
    SqlLexer arguments = lexer;
    if (arguments.next().is('(')) {
      calls.push_back(read_arguments(arguments));
    } else if (before.is('.')) {
      return std::nullopt;  // `x.f` may mean f(x)
    }
  }
  return calls.empty() ? std::nullopt : std::optional(std::move(calls));
}

bool only_returns_call(std::string_view body, std::string_view function) {
  const SqlEditor tokens(body, {});
  std::size_t at = 0;
  while (is_any_of(tokens[at], {"declare", "begin", "atomic", "return", "select"})) ++at;
  if (tokens[at + 1].is('.')) at += 2;
  const auto close = tokens.closing(at + 1);
  if (!close || !is_name(tokens[at]) || identifier(tokens[at]) != function) return false;
  at = *close + (tokens[*close + 1].is("as") ? 3 : 1);
  while (tokens[at].is(';') || tokens[at].is("end")) ++at;
  return !tokens[at];
}

}  // namespace cistern
