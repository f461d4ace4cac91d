#include "pooler/sql/arguments.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "pooler/config/text.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace effect;
using namespace sql_tokens;

constexpr std::size_t kLongestArgument = 64 << 10;

bool is_one_name(std::string_view text) {
  const auto is_of_name = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '_'; };
  return !text.empty() && text.size() <= 2 * kMaxNameLength &&
         std::ranges::all_of(text, is_of_name);
}

// Dynamic SQL may quote it or not.
void scan_name(std::string_view name, SqlEffects& effects) {
  if (absl::ascii_isdigit(name[0])) return;
  if (is_custom_setting(name)) return effects.add({Fact::Kind::MaySet, true, text::to_lower(name)});
  effects.add({Fact::Kind::Executes, true, std::string(name)});
  effects.add({Fact::Kind::Executes, true, text::to_lower(name)});
}

}  // namespace

bool is_bare_name(const Fact& fact) {
  return fact.kind == Fact::Kind::Executes || fact.kind == Fact::Kind::MaySet;
}

void add_calls_by_name(SqlEffects& effects) {
  for (const Fact& fact : effects.facts) {
    if (!is_bare_name(fact)) continue;
    const std::string_view name = without_schema(fact.text);
    if (!name.empty()) effects.mentions.add(Mentions::Use::Call, name);
    if (name == "setseed") effects.flags |= kUntraceable;
  }
}

bool computes_name(std::string_view sql) {
  const auto touch = [](const Token& a, const Token& b) { return a.text.end() == b.text.begin(); };
  const auto is_of_name = [](const Token& token) {
    return token &&
           (token.kind != TokenKind::Symbol || token.is('%') || token.is('.') || token.is('$'));
  };
  SqlLexer lexer(sql);
  Token before;
  for (Token token = lexer.next(); token;) {
    bool is_computed = token.is('%');
    Token last = std::exchange(token, lexer.next());
    for (; is_of_name(last) && is_of_name(token) && touch(last, token); token = lexer.next()) {
      is_computed |= token.is('%');
      last = token;
    }
    const bool is_table =
        is_any_of(before, {"into", "table", "exists", "view", "on", "copy", "references"});
    if (is_computed && (before.is("execute") || (token.is('(') && !is_table))) return true;
    before = last;
  }
  return false;
}

void scan_argument(std::string_view text, SqlEffects& effects) {
  if (is_one_name(text)) return scan_name(text, effects);
  if (text.size() > kLongestArgument || text.contains('\0')) return;
  SqlEffects found;
  scan_dynamic_sql(text, found);
  SqlLexer words(text);
  if (const Token first = words.next(); is_name(first) && words.next().is('('))
    found.add({Fact::Kind::Executes, true, identifier(first)});
  // Mere data may well begin with "set" or "load", but hardly makes a call that pins.
  bool seeds = false;
  found.mentions.for_each([&](Mentions::Use use, std::string_view name) {
    seeds |= use == Mentions::Use::Call && name == "setseed";
  });
  found.flags &= ~(kHiddenLoad | kAnyStatement | (seeds ? 0 : kUntraceable));
  effects.merge(found);
}

void scan_arguments(std::string_view sql, const Dialect& dialect, SqlEffects& effects) {
  std::string storage;
  SqlLexer lexer(dialect.mask(sql, storage), dialect.standard_strings);
  while (const Token token = lexer.next()) {
    if (!is_string(token)) continue;
    const std::string text = unquote(token);
    scan_argument(text, effects);
    if (text.size() <= kLongestArgument) scan_strings(text, effects);
  }
}

void scan_strings(std::string_view body, SqlEffects& effects) {
  bool raises = false;
  Token last;
  for (SqlLexer lexer(body); const Token token = lexer.next();) {
    const Token before = std::exchange(last, token);
    raises = token.is("raise") || (raises && !token.is(';'));
    if (raises || !is_string(token)) continue;
    const std::string text = unquote(token);
    scan_argument(text, effects);
    if (computes_name(before.is('|') && text.starts_with('(') ? '%' + text : text))
      effects.flags |= kComputesName;
  }
}

void scan_foreign_body(std::string_view body, SqlEffects& effects) {
  effects.flags |= kOpaque;
  // An apostrophe in a comment must not hide the next line's strings, and a string may span lines.
  std::vector<std::string_view> parts = text::split(body, '\n');
  parts.push_back(body);
  for (const std::string_view part : parts) {
    for (SqlLexer lexer(part, false); const Token token = lexer.next();) {
      if (!is_string(token) && token.kind != TokenKind::QuotedName) continue;
      std::string code = unquote(token);
      std::erase(code, '\\');
      scan_dynamic_sql(code, effects);
      scan_argument(code, effects);
      if (computes_name(code)) effects.flags |= kComputesName;
    }
  }
}

}  // namespace cistern
