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

// Strips an expression of the parentheses and casts that leave its text as it is.
class ConstantReader {
 public:
  explicit ConstantReader(const SqlLexer& rest) : rest_(rest) {}

  // Nothing unless it is made of short strings by `||`, format and concat.
  std::optional<std::string> stripped() {
    for (int count = 0; count <= kMostConstantTokens; ++count) {
      const Token before = std::exchange(token_, rest_.next());
      if (is_call_.empty() && ends_expression(token_)) return std::move(text_);
      if (!take(before)) break;
    }
    return std::nullopt;
  }
  // A cast may cut a value that is longer than this.
  std::size_t longest() const { return longest_; }

 private:
  bool take(const Token& before) {
    if (token_.is(':')) return rest_.next().is(':') && skip_type();
    if (token_.is("as")) return !is_call_.empty() && !is_call_.back() && skip_type();
    if (token_.is("cast")) return SqlLexer(rest_).next().is('(');
    if (token_.is('(')) {
      is_call_.push_back(is_any_of(before, {"format", "concat"}));
      if (is_call_.back()) return keep();
      return !before || before.is("cast") || before.is('|') || before.is('(') || before.is(',');
    }
    if (token_.is(',')) return is_call_.back() && keep();
    if (token_.is(')')) {
      if (is_call_.back()) keep();
      is_call_.pop_back();
      return true;
    }
    const bool is_short_string =
        is_string(token_) && token_.text.size() <= 2 * kLongestConstant && is_spelt_plainly(token_);
    return (is_short_string || token_.is('|') || is_any_of(token_, {"format", "concat"})) && keep();
  }

  bool keep() {
    text_.append(token_.text).append(" ");
    return true;
  }

  bool skip_type() {
    const auto type = text_type(rest_);
    if (!type) return false;
    for (std::size_t i = 0; i < type->tokens; ++i) token_ = rest_.next();
    longest_ = std::min(longest_, type->longest);
    return true;
  }

  SqlLexer rest_;
  Token token_;
  std::vector<bool> is_call_;  // of each open parenthesis
  std::string text_;
  std::size_t longest_ = kLongestConstant;
};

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

std::optional<TextType> text_type(SqlLexer rest) {
  const Token name = rest.next();
  const bool is_long = is_any_of(name, {"character", "char"}) && rest.next().is("varying");
  if (!is_long && !is_any_of(name, {"text", "varchar"})) return std::nullopt;
  const std::size_t words = is_long ? 2 : 1;
  if (!rest.next().is('(')) return TextType{words, kLongestConstant};
  const auto length = text::whole_number<std::size_t>(rest.next().text);
  if (!length || !rest.next().is(')')) return std::nullopt;
  return TextType{words + 3, *length};
}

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
  ConstantReader reader(rest);
  const auto expression = reader.stripped();
  if (!expression) return std::nullopt;
  SqlLexer tokens(*expression);
  const Token first = tokens.next();
  std::size_t budget = 4 * kLongestConstant;
  std::string value = StringExpressions(budget).read(first, tokens);
  if (budget == 0 || value.size() > reader.longest() || value.contains('%')) return std::nullopt;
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

}  // namespace cistern
