#include "pooler/sql/string_expressions.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <vector>

#include "pooler/config/text.h"
#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace sql_tokens;

// What format makes of a value for %I, %L or %s.
std::string as_formatted(char type, const std::string& value) {
  if (type == 'L') return in_single_quotes(value);
  const auto is_plain = [](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '_';
  };
  return type == 's' || std::ranges::all_of(value, is_plain) ? value : quote_identifier(value);
}

// Whether a `||` that follows it belongs to another expression.
bool binds_loosely(const Token& token) {
  return token.is('=') ||
         is_any_of(token, {"and", "or", "like", "ilike", "from", "where", "when", "into", "using"});
}

// Whether a cast to a type with a length begins at `token`.
bool may_be_cut(const Token& token, SqlLexer rest) {
  if (!token.is(':') || !rest.next().is(':')) return false;
  const Token type = rest.next();
  return is_any_of(type, {"char", "character"}) || rest.next().is('(');
}

}  // namespace

bool StringExpressions::begins_at(const Token& token, const Token& next) {
  return is_string(token) || (next.is('(') && (token.is("format") || token.is("concat")));
}

std::string StringExpressions::read(const Token& first, const SqlLexer& rest) {
  token_ = first;
  rest_ = rest;
  return joined(0).text;
}

void StringExpressions::advance() {
  token_ = budget_ > 0 ? rest_.next() : Token{};
  if (token_) --budget_;
}

void StringExpressions::mark() { read_.insert(token_.text.begin()); }

StringExpressions::Part StringExpressions::joined(int depth) {
  Part whole = operand(depth);
  if (depth > 0 && may_be_cut(token_, rest_)) whole = {};
  skip_operand(false, depth > 0);
  while (token_.is('|')) {
    advance();
    if (!token_.is('|')) return {whole.text + '%'};
    advance();
    Part part = operand(depth);
    if (may_be_cut(token_, rest_)) part = {};
    skip_operand(true, depth > 0);
    whole.text += part.text;
    whole.is_constant &= part.is_constant;
  }
  return whole;
}

StringExpressions::Part StringExpressions::operand(int depth) {
  constexpr int kDeepest = 8;
  if (!begins_at(token_, SqlLexer(rest_).next()) || depth > kDeepest) return {};
  mark();
  if (!is_string(token_)) return call(depth + 1);
  Part constant{unquote(token_), true};
  advance();
  return constant;
}

StringExpressions::Part StringExpressions::call(int depth) {
  const bool is_format = token_.is("format");
  advance();
  std::vector<Part> arguments;
  do {
    advance();
    arguments.push_back(joined(depth));
  } while (token_.is(','));
  if (token_.is(')')) advance();
  if (is_format) return {formatted(arguments[0].text, std::span(arguments).subspan(1))};
  std::string text;
  for (const Part& argument : arguments) text += argument.text;
  return {std::move(text)};
}

// The strings that it passes are read by themselves later, unless it `marks` them.
void StringExpressions::skip_operand(bool marks, bool in_call) {
  for (int depth = 0; token_ && !token_.is(';'); advance()) {
    if (depth == 0 &&
        (token_.is('|') || token_.is(',') || token_.is(')') ||
         is_any_of(token_, {"then", "else", "loop"}) || (!in_call && binds_loosely(token_)))) {
      return;
    }
    depth += static_cast<int>(token_.is('(') || token_.is('[') || token_.is("case")) -
             static_cast<int>(depth > 0 && (token_.is(')') || token_.is(']') || token_.is("end")));
    if (marks) mark();
  }
}

// A placeholder stays where its value is not known.
std::string StringExpressions::formatted(std::string_view pattern,
                                         std::span<const Part> arguments) {
  std::string text;
  std::size_t position = 0;  // of the last argument used, from 1
  for (auto start = pattern.find('%'); start != std::string_view::npos; start = pattern.find('%')) {
    text += pattern.substr(0, start);
    pattern.remove_prefix(start);
    const std::size_t end = pattern.find_first_not_of("0123456789$", 1);
    if (end == std::string_view::npos || !std::string_view("sIL%").contains(pattern[end])) break;
    const std::string_view placeholder = pattern.substr(0, end + 1);
    const char type = pattern[end];
    pattern.remove_prefix(end + 1);
    if (const auto dollar = placeholder.find('$'); dollar != std::string_view::npos) {
      position = text::whole_number<std::size_t>(placeholder.substr(1, dollar - 1)).value_or(0);
    } else if (type != '%') {
      ++position;
    }
    const bool is_given = type != '%' && position >= 1 && position <= arguments.size();
    const Part* value = is_given ? &arguments[position - 1] : nullptr;
    if (value != nullptr && (value->is_constant || (type != 'I' && value->text != "%")) &&
        value->text.size() < budget_) {
      budget_ -= value->text.size();
      text += as_formatted(type, value->text);
    } else {
      text += placeholder;
    }
  }
  return text.append(pattern);
}

}  // namespace cistern
