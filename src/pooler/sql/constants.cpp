#include "pooler/sql/constants.h"

#include <absl/container/flat_hash_map.h>

#include <utility>

#include "pooler/config/text.h"
#include "pooler/sql/editor.h"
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

bool is_text_type(const Token& token) { return is_any_of(token, {"text", "varchar", "name"}); }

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

// The variables of one body, as far as its statements have been read.
class Variables {
 public:
  Variables(std::string_view code, std::span<const NamedValue> parameters) : tokens_(code, {}) {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      keys_['$' + std::to_string(i + 1)] = keys_[parameters[i].name] = variables_.size();
      variables_.push_back({.value = parameters[i].value, .assignments = 1});
    }
    for_each_statement([this](std::size_t first, std::size_t end) { count(first, end); });
  }

  std::string substituted() && {
    std::string text;
    for_each_statement([&](std::size_t first, std::size_t end) {
      const auto value = value_in(first, end);
      std::size_t value_start = 0;
      for (std::size_t at = first; at < end; ++at) {
        if (at == value) value_start = text.size();
        append(at, at != first, text);
      }
      if (value) {
        variable(first).value = constant_text(SqlLexer(std::string_view(text).substr(value_start)));
      }
      if (tokens_[end]) append(end, false, text);
    });
    return text;
  }

 private:
  struct Variable {
    std::optional<std::string> value;
    int assignments = 0;
  };

  template <typename Visit>
  void for_each_statement(Visit visit) {
    declaring_ = false;
    for (std::size_t first = 0, end = 0; first < tokens_.size(); first = ++end) {
      while (tokens_[end] && !tokens_[end].is(';') &&
             !is_any_of(tokens_[end], {"declare", "begin", "then", "else", "loop"})) {
        ++end;
      }
      visit(first, end);
      declaring_ = tokens_[end].is("declare") || (declaring_ && !tokens_[end].is("begin"));
    }
  }

  bool may_be_variable(std::size_t at) const {
    return is_name(tokens_[at]) || tokens_[at].kind == TokenKind::Parameter;
  }

  Variable& variable(std::size_t at) {
    const Token& token = tokens_[at];
    const auto [key, is_new] = keys_.try_emplace(
        is_name(token) ? identifier(token) : std::string(token.text), variables_.size());
    if (is_new) variables_.emplace_back();
    return variables_[key->second];
  }

  // Where the value begins, if the statement gives one to a variable of text.
  std::optional<std::size_t> value_in(std::size_t first, std::size_t end) const {
    if (first == end || !may_be_variable(first) || !tokens_[end].is(';')) return std::nullopt;
    std::size_t at = first + 1;
    if (declaring_ && tokens_[at].is("constant")) ++at;
    if (declaring_ && !is_text_type(tokens_[at++])) return std::nullopt;
    if (tokens_[at].is(':')) ++at;
    if (!tokens_[at].is('=') && !(declaring_ && tokens_[at].is("default"))) return std::nullopt;
    return at + 1 < end ? std::optional(at + 1) : std::nullopt;
  }

  // Whatever may be changed in a way that is not followed counts as assigned twice.
  void count(std::size_t first, std::size_t end) {
    const bool is_bare = declaring_ && end == first + 2 && is_text_type(tokens_[first + 1]) &&
                         may_be_variable(first) && variable(first).assignments == 0;
    if (is_bare) return;
    if (value_in(first, end)) return void(++variable(first).assignments);
    const bool changes_all = tokens_[first].is("get") || tokens_[first + 1].is("alias");
    // A procedure may change its arguments, which matters only to what follows.
    const bool may_return = tokens_[first].is("call") && end + 3 < tokens_.size();
    bool in_targets = true;
    for (std::size_t at = first; at < end; ++at) {
      const Token& before = tokens_[at - 1];
      in_targets = is_any_of(before, {"into", "strict", "for", "foreach"}) ||
                   (in_targets && (at == first || before.is(',') || before.is('.') ||
                                   tokens_[at].is(',') || tokens_[at].is('.')));
      if ((in_targets || changes_all || may_return) && may_be_variable(at))
        variable(at).assignments += 2;
    }
  }

  const std::string* constant_at(std::size_t at) {
    const Token& next = tokens_[at + 1];
    const bool names_argument =
        (next.is('=') && tokens_[at + 2].is('>')) || (next.is(':') && tokens_[at + 2].is('='));
    if (!may_be_variable(at) || tokens_[at - 1].is('.') || tokens_[at - 1].is(':') ||
        next.is('.') || next.is('(') || names_argument) {
      return nullptr;
    }
    const Variable& found = variable(at);
    return found.assignments == 1 && found.value ? &*found.value : nullptr;
  }

  // Appends the token at `at`, and moves to the last that this takes.
  void append(std::size_t& at, bool substitutes, std::string& text) {
    const Token& before = tokens_[at - 1];
    if (before && before.text.end() != tokens_[at].text.begin()) text += ' ';
    // These make no difference to a setting's name.
    const bool is_wrapped = is_any_of(tokens_[at], {"lower", "upper", "quote_ident"}) &&
                            tokens_[at + 1].is('(') && tokens_[at + 3].is(')');
    const std::string* value = substitutes ? constant_at(at + (is_wrapped ? 2 : 0)) : nullptr;
    if (value == nullptr) return void(text += tokens_[at].text);
    text += ' ' + in_single_quotes(*value);
    if (is_wrapped) at += 3;
  }

  SqlEditor tokens_;
  std::vector<Variable> variables_;
  absl::flat_hash_map<std::string, std::size_t> keys_;  // places in that
  bool declaring_ = false;
};

}  // namespace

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
  const std::string spelt = text::to_lower(function) + '(';
  std::vector<ArgumentList> calls;
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    if (is_string(token) && text::to_lower(token.text).contains(spelt)) return std::nullopt;
    if (!is_name(token) || identifier(token) != function) continue;
    if (!lexer.next().is('(') || calls.size() == kMost) return std::nullopt;
    calls.push_back(read_arguments(lexer));
  }
  return calls.empty() ? std::nullopt : std::optional(std::move(calls));
}

std::string with_constants(std::string_view code, std::span<const NamedValue> parameters) {
  return Variables(code, parameters).substituted();
}

}  // namespace cistern
